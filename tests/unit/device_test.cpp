#include <algorithm>
#include <random>

#include "analysis/analyze.hpp"
#include "support.hpp"
#include "system/nvml.hpp"
#include "timeline/device/idle_meter.hpp"
#include "timeline/device/pairer.hpp"
#include "timeline/device/trace.hpp"
#include "view/explanation.hpp"

namespace stallwatch::testing {
namespace {

std::vector<MarkerRecord> records_of(std::uint64_t id, bool on_device) {
  const auto at = static_cast<Nanos>(id * 100);
  const std::uint8_t flag = on_device ? 1 : 0;
  std::vector<MarkerRecord> records{{.id = id, .time = at, .name = 5, .has_device_side = flag},
                                    {.id = id, .time = at + 10, .is_end = 1, .has_device_side = flag}};
  if (on_device)
    records.insert(records.end(),
                   {{.id = id, .time = at + 20, .device = 2}, {.id = id, .time = at + 50, .device = 2, .is_end = 1}});
  return records;
}

TEST_CASE("the pairer gives each side once, in whatever order its records come") {
  std::mt19937 random(1);
  for (int round = 0; round < fuzz_rounds(20); ++round) {
    std::vector<MarkerRecord> records;
    std::vector<Slice> expected;
    for (std::uint64_t id = 0; id < 200; ++id) {
      const bool on_device = random() % 2 == 0;
      const auto at = static_cast<Nanos>(id * 100);
      std::ranges::copy(records_of(id, on_device), std::back_inserter(records));
      expected.push_back({.begin = at, .end = at + 10, .name = 5, .pid = 9});
      if (on_device) expected.push_back({.begin = at + 20, .end = at + 50, .name = 5, .pid = 9, .device = 2});
    }
    std::ranges::shuffle(records, random);
    Pairer pairer(256);
    std::vector<Slice> sides;
    for (const MarkerRecord& record : records) std::ranges::copy(pairer.add(9, record), std::back_inserter(sides));
    std::ranges::sort(sides, {}, &Slice::begin);
    pairer.give_up_the_rest();
    REQUIRE(sides == expected);
    REQUIRE(pairer.take_given_up() == 0);
  }
}

TEST_CASE("the pairer gives up on the oldest, and counts every range that lacks a record") {
  Pairer pairer(16);
  std::int64_t sides = 0;
  for (std::uint64_t id = 0; id < 10'000; ++id) {
    auto records = records_of(id, true);
    if (id % 25 == 0) records.erase(records.begin() + static_cast<std::ptrdiff_t>(id % 4));
    for (const MarkerRecord& record : records) sides += std::ssize(pairer.add(1, record));
  }
  CHECK(pairer.take_given_up() == 400 - 15);
  pairer.give_up_the_rest();
  CHECK(pairer.take_given_up() == 15);
  CHECK(sides == 20'000 - 500);  // without the host's start, the device's side has no name
}

TEST_CASE("the pairer keeps processes apart, and gives up on an id that is used again or runs backwards") {
  Pairer pairer;
  pairer.add(1, {.id = 1, .time = 10});
  CHECK(pairer.add(2, {.id = 1, .time = 20, .is_end = 1}).empty());
  pairer.add(1, {.id = 1, .time = 30});
  CHECK(pairer.add(1, {.id = 1, .time = 35, .is_end = 1}).front().begin == 30);
  CHECK(pairer.add(2, {.id = 1, .time = 25}).empty());
  CHECK(pairer.take_given_up() == 2);
}

// In microseconds.
struct Tracing {
  Names names;
  Trace trace;

  void call(const char* name, Nanos begin, Nanos end) {
    trace.calls.push_back({.begin = begin * kMicrosecond,
                           .end = end * kMicrosecond,
                           .name = names.intern(name),
                           .correlation = static_cast<std::uint32_t>(trace.calls.size() + 1),
                           .thread = 1});
  }
  void launch(Nanos called, Nanos begin, Nanos end, const char* name = "gemm", Work work = Work::kernel) {
    call("cudaLaunchKernel", called, called + 5);
    trace.work.push_back({.begin = begin * kMicrosecond,
                          .end = end * kMicrosecond,
                          .name = names.intern(name),
                          .correlation = trace.calls.back().correlation,
                          .work = work});
  }
  Nanos idle(Idle why) { return sum_up(trace, names).devices.front().idle_ns[index_of(why)] / kMicrosecond; }
};

TEST_CASE_METHOD(Tracing, "a synchronization costs the lesser of the wait and the host's work after it") {
  for (const auto& [device_us, lost_us] : {std::pair{100, 90}, {3000, 2990}, {9000, 5000}}) {
    trace = {};
    launch(0, 5, device_us);
    call("cudaStreamSynchronize", 10, device_us + 1);
    launch(device_us + 4990, device_us + 5000, device_us + 5100);
    CHECK(idle(Idle::sync) == lost_us);
    CHECK(idle(Idle::host) == 5000 - lost_us);
  }
}

TEST_CASE_METHOD(Tracing, "the host is not blamed for the time after it has launched the next work") {
  for (const Work work : {Work::kernel, Work::upload}) {
    trace = {};
    launch(0, 5, 100);
    launch(3000, 90'000, 90'100, "late", work);
    call("cudaMemcpy", 3100, 90'200);
    CHECK(idle(Idle::queued) == 90'000 - 3005);
    CHECK(idle(Idle::host) + idle(Idle::transfer) == 3005 - 100);
  }
}

TEST_CASE_METHOD(Tracing, "a host that sits in a blocking call is not doing its own work") {
  for (const auto& [name, why] : {std::pair{"cudaEventSynchronize", Idle::sync}, {"cudaMemcpyPeer", Idle::transfer}}) {
    trace = {};
    launch(0, 5, 100);
    call(name, 200, 50'200);
    launch(53'190, 53'200, 53'300);
    CHECK(idle(why) == 50'000);
    CHECK(idle(Idle::host) == 3000);
  }
}

TEST_CASE_METHOD(Tracing, "only the part of a wait for input that the device sits out is blamed") {
  trace.phases = {{0, Phase::forward}, {100 * kMicrosecond, Phase::input}, {900 * kMicrosecond, Phase::forward}};
  launch(0, 5, 300);
  launch(20, 302, 600);
  launch(940, 950, 1000);
  CHECK(idle(Idle::queued) == 2);
  CHECK(idle(Idle::input) == 300);
  CHECK(idle(Idle::launch) == 50);
}

TEST_CASE_METHOD(Tracing, "a device's figures are those of counting each microsecond") {
  std::mt19937 random(2);
  for (int round = 0; round < fuzz_rounds(50); ++round) {
    trace = {};
    std::vector<int> kinds(1100);
    for (int i = 0; i < 30; ++i) {
      const auto begin = static_cast<Nanos>(random() % 1000);
      const auto end = begin + 1 + static_cast<Nanos>(random() % 60);
      const auto kind = random() % 3;
      launch(begin - static_cast<Nanos>(random() % 50), begin, end, kind == 1 ? "ncclAllReduce" : "gemm",
             kind == 2 ? Work::upload : Work::kernel);
      for (Nanos at = begin; at < end; ++at) kinds[at] |= 1 << kind;
    }
    const auto count = [&](auto test) { return std::ranges::count_if(kinds, test) * kMicrosecond; };
    const DeviceTotals device = sum_up(trace, names).devices.front();
    REQUIRE(device.busy_ns == count([](int kind) { return kind != 0; }));
    REQUIRE(device.compute_ns == count([](int kind) { return (kind & 1) != 0; }));
    REQUIRE(device.overlap_ns == count([](int kind) { return (kind & 3) == 3; }));
    REQUIRE(device.transfer_ns == count([](int kind) { return kind == 4; }));
    REQUIRE(device.busy_ns + std::ranges::fold_left(device.idle_ns, Nanos{0}, std::plus{}) == device.span_ns);
  }
}

TEST_CASE("events tell exposed communication and a blocking upload from computing") {
  DeviceTotals device;
  IdleMeter ledger;
  ledger.add(device, {.device_ns = 9 * kMillisecond, .backlog_ns = 5 * kMillisecond, .phase = Phase::backward});
  ledger.add(device,
             {.device_ns = 4 * kMillisecond, .backlog_ns = 9 * kMillisecond, .phase = Phase::backward_exchange});
  ledger.add(device, {.device_ns = 3 * kMillisecond,
                      .blocked_ns = 12 * kMillisecond,
                      .phase = Phase::other,
                      .blocked = Blocked::for_upload});
  CHECK(std::tuple{device.compute_ns, device.communication_ns, device.transfer_ns} ==
        std::tuple{9 * kMillisecond, 4 * kMillisecond, 3 * kMillisecond});
  CHECK(device.busy_ns == device.span_ns);
}

TEST_CASE("what is worth trying comes from what was seen") {
  const auto things = [](const std::vector<const char*>& settings, std::int64_t vram_kib) {
    Run run{.recorded_ns = 2 * kSecond, .intervals = {{.end_ns = 2 * kSecond, .covered_ns = 2 * kSecond}}};
    run.intervals[0].gpus = {
        {.is_surely_ours = 1, .peak_vram_kib = vram_kib, .total_vram_kib = 100, .utilization_pct = weighted(97, 2000)}};
    for (const char* setting : settings) run.notes.push_back({.kind = NoteKind::setting, .text = setting});
    const Report report = analyze(run);
    return describe_worth_trying(report.verdict, report);
  };
  CHECK(things({"precision float32", "attention eager", "padding_pct 45", "gradient_checkpointing true"}, 30).size() ==
        4);
  CHECK(things({"precision bfloat16", "attention sdpa", "padding_pct 5", "gradient_checkpointing true"}, 90).empty());
}

TEST_CASE("the visible GPUs are those before the first entry that names none") {
  const std::vector<Gpu> all{{0, "GPU-aa"}, {1, "GPU-bb"}, {2, "GPU-cc"}};
  const auto indices = [&](const char* value) {
    std::string text;
    for (const Gpu& gpu : visible_gpus(all, value)) text += std::to_string(gpu.index);
    return text;
  };
  CHECK(indices("2, GPU-a") == "20");
  CHECK(indices("1,-1,0") == "1");
  CHECK(indices("").empty());
}

}  // namespace
}  // namespace stallwatch::testing
