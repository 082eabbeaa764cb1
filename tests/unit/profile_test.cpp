// Profiles and the kernel-level replay, on traces that are built by hand.
#include "replay/device/calibration.hpp"
#include "replay/device/changes.hpp"
#include "replay/device/playback.hpp"
#include "store/layout.hpp"
#include "store/trace_file.hpp"
#include "support.hpp"
#include "timeline/step_meter.hpp"

namespace stallwatch {
namespace {

using replay::ChangeKind;

// Times are in microseconds. It has one host thread, and its kernels run in order in each stream.
struct TraceScript {
  StepTrace traced{.facts = {.device = "NVIDIA H100 80GB HBM3"}};
  Nanos now = 0;
  std::map<std::uint32_t, Nanos> busy_until;
  std::uint32_t correlation = 0;

  TraceScript() {
    traced.trace.loop_thread = 1;
    traced.trace.step_edges = {0};
  }

  void compute(Nanos time) { now += time * kMicrosecond; }
  void enter(Phase phase) { traced.trace.phases.push_back({now, phase}); }
  void end_step() { traced.trace.step_edges.push_back(now); }

  void call(const char* name, Nanos end) {
    traced.trace.calls.push_back({now, end, traced.names.intern(name), ++correlation, 1});
    now = end;
  }

  void launch(Nanos time, const char* kernel = "kernel", std::uint32_t stream = 7, std::uint32_t after_stream = 7) {
    const Nanos begin = std::max({now + (5 * kMicrosecond), busy_until[stream], busy_until[after_stream]});
    call("cudaLaunchKernel", now + (5 * kMicrosecond));
    busy_until[stream] = begin + (time * kMicrosecond);
    traced.trace.work.push_back({begin, busy_until[stream], 0, traced.names.intern(kernel), correlation, stream});
  }

  void synchronize() { call("cudaStreamSynchronize", std::max(now, busy_until[7]) + kMicrosecond); }

  void in_operator(const char* name, const char* inputs, const auto& body) {
    const Nanos begin = now;
    body();
    traced.trace.inputs.emplace_back(inputs);
    traced.trace.scopes.push_back({begin, now, traced.names.intern(name), 1, ScopeKind::operation,
                                   static_cast<std::uint32_t>(traced.trace.inputs.size())});
  }

  replay::Graph repeat(const auto& step) {
    for (int i = 0; i < 4; ++i) {
      enter(Phase::forward);
      step();
      end_step();
    }
    mark_collectives(traced.trace, traced.names);
    return replay::build_graph(traced).value();
  }
};

double step_us(const replay::Graph& graph) { return 1e6 * replay::play_steadily(graph).time_s; }

double step_us(replay::Graph graph, const replay::Change& change) {
  REQUIRE(replay::rewrite(graph, {change}, replay::Outlook::expected));
  return step_us(graph);
}

auto about(double value) { return Catch::Approx(value).epsilon(0.03); }

replay::Change graphs() { return {.kind = ChangeKind::setting, .name = "cuda_graphs", .other = "on"}; }
replay::Change faster_gpu() { return {.kind = ChangeKind::gpu_speed, .name = "gpu", .value = 2}; }

TEST_CASE("a launch-bound step gains from CUDA graphs and not from a faster GPU") {
  TraceScript script;
  const auto graph = script.repeat([&] {
    for (int i = 0; i < 100; ++i) script.compute(45), script.launch(10);
  });
  CHECK(step_us(graph) == about(5000));
  CHECK(step_us(graph, faster_gpu()) == about(5000));
  CHECK(step_us(graph, graphs()) == about(1100));
}

TEST_CASE("a GPU-bound step has the GPU's time, however far the host runs ahead") {
  TraceScript script;
  const auto graph = script.repeat([&] {
    for (int i = 0; i < 10; ++i) script.compute(45), script.launch(1000);
  });
  CHECK(1e6 * graph.measured_step_s == about(10'000));
  CHECK(step_us(graph, faster_gpu()) == about(5000));
  CHECK(step_us(graph, graphs()) == about(10'000));
  CHECK(step_us(graph, {.kind = ChangeKind::batch_size, .value = 2, .other = "x"}) == about(20'000));
}

TEST_CASE("only the sync that is followed by the host's own work costs time") {
  TraceScript script;
  const auto graph = script.repeat([&] {
    script.launch(2000);
    script.in_operator("aten::nonzero", "", [&] { script.synchronize(); });
    script.launch(2000);
    script.enter(Phase::other);
    script.in_operator("aten::item", "", [&] { script.synchronize(); });
    script.compute(1500);
  });
  REQUIRE(graph.syncs == std::vector<std::string>{"nonzero@forward", "item"});
  CHECK(step_us(graph) == about(5500));
  CHECK(step_us(graph, {.kind = ChangeKind::without, .name = "device_sync", .other = "nonzero@forward"}) ==
        about(5500));
  CHECK(step_us(graph, {.kind = ChangeKind::without, .name = "device_sync", .other = "item"}) == about(4000));
}

TEST_CASE("a collective in another stream holds up the kernel that waits for it, and gets no faster") {
  TraceScript script;
  const auto graph = script.repeat([&] {
    script.launch(2000);
    script.launch(3000, "void vllm::cross_device_reduce_1stage<half>", 20, 7);
    script.launch(1000, "update", 7, 20);
  });
  CHECK(step_us(graph) == about(6000));
  CHECK(step_us(graph, faster_gpu()) == about(4500));
  CHECK(graph.unexplained_s == 0);
}

TEST_CASE("the profiler's cost is taken from the host until the step has its unprofiled time") {
  TraceScript script;
  const auto graph = script.repeat([&] {
    for (int i = 0; i < 100; ++i) script.compute(45), script.launch(10);
  });
  const auto calibration = replay::calibrate(graph, TraceSource::profile, {{.time_s = 0.003}});
  CHECK(step_us(calibration.graph) == about(3000));
  CHECK(step_us(calibration.graph, graphs()) == about(1100));
  CHECK(replay::calibrate(graph, TraceSource::profile, {{.time_s = 0.0005}}).error > 0.5);
}

TEST_CASE("lower precision needs a known GPU and a job in 32 bits") {
  const auto graph_in = [](const char* inputs) {
    TraceScript script;
    return script.repeat([&] { script.in_operator("aten::mm", inputs, [&] { script.launch(20'000); }); });
  };
  const replay::Change bf16{.kind = ChangeKind::setting, .name = "precision", .other = "bf16"};
  auto wide = graph_in("8192,8192,;8192,8192,;|float;float;|");
  CHECK(step_us(wide, bf16) > 2.0 * 8192 * 8192 * 8192 / 989.5e6);
  CHECK(step_us(wide, bf16) < 20'000.0 / 5);
  wide.gpu = find_gpu_model("NVIDIA H100 80GB HBM3 MIG 1g.10gb");
  CHECK_FALSE(replay::rewrite(wide, {bf16}, replay::Outlook::expected));
  auto narrow = graph_in("8192,8192,;8192,8192,;|c10::BFloat16;c10::BFloat16;|");
  CHECK_FALSE(replay::rewrite(narrow, {bf16}, replay::Outlook::expected));
}

TEST_CASE("FLOPs follow from shapes") {
  CHECK(cost_of("aten::baddbmm", "1,;3,4,5,;3,5,6,;|float;float;float;|").flops == 2 * 3 * 4 * 5 * 6);
  // Two groups, a stride of 2 and a padding of 1 make 5 by 5 outputs of 9 by 9 inputs.
  constexpr double kConvolution = 2.0 * 2 * 5 * 5 * 8 * 2 * 3 * 3;
  CHECK(cost_of("aten::convolution", "2,4,9,9,;8,2,3,3,;||;;;[2, 2];[1, 1];[1, 1];False;").flops == kConvolution);
  CHECK(cost_of("aten::convolution_backward", "2,8,5,5,;2,4,9,9,;8,2,3,3,;||;;;;;;;False;;2;[False, True, True];")
            .flops == kConvolution);
  constexpr double kAttention = 4.0 * 2 * 8 * 10 * 30 * 64;
  CHECK(cost_of("aten::_scaled_dot_product_flash_attention", "2,8,10,64,;2,2,30,64,;2,2,30,64,;||").flops ==
        kAttention);
  CHECK(cost_of("aten::_scaled_dot_product_cudnn_attention_backward", "1,;2,8,10,64,;2,2,30,64,;2,2,30,64,;||").flops ==
        2 * kAttention);
  CHECK(cost_of("aten::mm", "").flops == 0);
  CHECK(cost_of("aten::mm", "nan,-1,;1e308,1e308,;||").flops == 0);
}

TEST_CASE("a GPU is found by the words of its name, and a variant is unknown") {
  CHECK(find_gpu_model("NVIDIA A100-SXM4-80GB")->memory_gb_per_s == 2039);
  CHECK(find_gpu_model("NVIDIA H100 PCIe")->peak_flops_per_s(Precision::bf16) == 756e12);
  CHECK_FALSE(find_gpu_model("Tesla V100-SXM2-16GB")->peak_flops_per_s(Precision::bf16));
  for (const char* name : {"NVIDIA H20", "NVIDIA GeForce RTX 3060 Ti", "NVIDIA RTX A4000", ""})
    CHECK(find_gpu_model(name) == nullptr);
}

TEST_CASE("profiled steps are not warm, and the steps after them are counted apart") {
  StepMeter meter;
  meter.add({.kind = Kind::phase, .subject = static_cast<std::uint32_t>(Phase::forward)});
  for (const Nanos end : {10, 20, 30, 40, 70, 100, 112, 124})
    meter.add({.time = end * kMillisecond, .kind = Kind::step}, TimeRange{41 * kMillisecond, 99 * kMillisecond});
  const RankTotals row = meter.close(kSecond).value();
  CHECK(std::tuple(row.steps, row.warm_steps, row.profiled_steps, row.steps_after_profile) == std::tuple(8, 4, 2, 2));
  CHECK(row.after_profile_ns == 24 * kMillisecond);
  CHECK(row.warm_ns[index_of(Phase::forward)] == 44 * kMillisecond);
}

TEST_CASE("a stored trace is read whole, a profile outranks later windows, and a cut one is not replayed") {
  TraceScript script;
  const auto graph =
      script.repeat([&] { script.in_operator("aten::mm", "2,3,;3,4,;|float;float;|", [&] { script.launch(50); }); });
  const testing::Scratch folder;
  const auto summary = summary_path(folder.path, "host");
  for (const TraceSource source : {TraceSource::kernels, TraceSource::profile, TraceSource::kernels})
    store_trace(summary, {.source = source}, script.traced.trace, script.traced.names);
  REQUIRE(traces_of(summary).size() == 2);
  const Profile profile = read_profile(summary).value();
  CHECK(std::tuple(profile.facts.source, profile.facts.steps) == std::tuple(TraceSource::profile, 4));
  CHECK(std::ranges::find(profile.operators, "aten::mm", &OperatorTotals::name)->flops == 4 * 48);
  CHECK(step_us(replay::build_graph(read_step_trace(summary).value()).value()) == step_us(graph));
  std::filesystem::resize_file(traces_of(summary).front(), std::filesystem::file_size(traces_of(summary).front()) - 1);
  CHECK_FALSE(read_step_trace(summary));
}

}  // namespace
}  // namespace stallwatch
