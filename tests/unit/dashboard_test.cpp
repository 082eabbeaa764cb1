// The frames are in tests/golden. With STALLWATCH_WRITE_GOLDEN=1 they are written, not checked.
#include <cmath>
#include <deque>
#include <random>
#include <utility>

#include "analysis/evidence.hpp"
#include "base/text.hpp"
#include "dashboard/input.hpp"
#include "support.hpp"
#include "system/files.hpp"

namespace stallwatch::testing {
namespace {

using namespace dashboard;

class Sample {
 public:
  Sample() {
    RunView& run = add("resnet-1226-101500", "running");
    Report& report = *run.report;
    const Fix fix{.setting = Setting::num_workers,
                  .from = "1",
                  .to = "4",
                  .basis = Basis::replayed,
                  .prediction = {.gain = Gain{.speedup = 2.6, .low = 2.4, .high = 2.8, .saves_usd = 0.23}}};
    report.verdict = {.cause = Cause::input,
                      .target = "loader",
                      .stage = "loader",
                      .share = 0.73,
                      .evidence = InputWait{.step_ms = 335},
                      .fixes = {fix},
                      .confidence = Confidence::high};
    const RankReport rank{.steps = 1200,
                          .phases = {0.02, 0.73, 0.08, 0.15, 0.02, 0, 0, 0},
                          .step_ms = {Figure(), 335, 38, 75, 9},
                          .phase = "input"};
    report.training = {.steps = 1200, .total_steps = 5000, .epoch = 2.4, .eta_s = 1740, .by_rank = {rank}};
    report.throughput = {.unit = "step", .per_s = 2.2};
    report.cost = {.usd_per_hour = 2.49, .spent_usd = 0.38, .projected_usd = 1.58};
    report.replay.emplace();
    report.fixes = {fix};
    report.stages = {
        {.name = "loader",
         .replicas = 1,
         .items = 1200,
         .time = {.computing = 0.3, .outside = 0.7},
         .cores_used = 0.3,
         .hot_lines = {{{.place = {.file = "/code/data.py", .line = 58, .function = "__getitem__"}, .share = 0.95}}}},
        {.name = "trainer",
         .replicas = 1,
         .items = 1200,
         .time = {.computing = 0.27, .starved = 0.73},
         .cores_used = 0.27}};
    report.channels = {{.producers = {"loader"}, .consumers = {"trainer"}, .capacity = 2, .mean_fill_pct = 3}};
    report.resources = {.cores = 8, .cores_used = 0.57};
    report.gpus = {
        {.name = "H100", .busy_share = 0.25, .peak_vram_mib = 20480, .total_vram_mib = 81920, .power_w = 210}};
    report.memory.processes = {{.name = "trainer", .pid = 4242, .processes = 1, .peak_mib = 3100}};
    report.messages = {{.time_s = 12, .level = "warning", .text = "UserWarning: pin_memory has no effect"}};
    run.memory = {MemoryTotals::of(MemoryKind::ram, 15LL << 30, 1LL << 30)};
    for (std::int64_t ms = 0; ms < 550'000; ms += 5000) {
      run.history.memory["RAM"].add(ms, 3000 + (static_cast<double>(ms) / 45));
      run.history.cores["loader"].add(ms, 0.3);
      run.history.phases["input"].add(ms, 73);
    }
    add_metric(run, "eval_loss", 200, [](double step) { return 0.4 + (300 / (step + 150)); });
    add_metric(run, "grad_norm", 1, [](double step) { return step == 700 ? 9 : 1 + std::fmod(step, 7) / 10; });
    add_metric(run, "loss", 1, [](double step) { return 0.2 + (300 / (step + 150)) + (std::fmod(step, 5) / 50); });
    add_metric(run, "lr", 1, [](double step) { return std::min(step / 100, (1300 - step) / 1200) / 1000; });
    state.controls.selected = run.name;
  }

  RunView& add(const std::string& name, const std::string& status) {
    RunView& run = runs_.emplace_back(RunView{.name = name, .report = Report{}});
    run.report->run = {.name = name, .state = status, .wall_s = 545, .hosts = {"gpu-01"}};
    state.names.push_back(name);
    state.runs[name] = &run;
    return run;
  }

  void add_metric(RunView& run, const std::string& name, std::int64_t every, double (*value_at)(double)) {
    Curve& curve = curves_.emplace_back();
    MetricTotals totals{.name = name, .first = value_at(1), .min = NAN, .max = NAN};
    for (std::int64_t step = every; step <= 1200; step += every) {
      const MetricPoint point{.step = step, .value = value_at(static_cast<double>(step))};
      curve.add(step, point.value);
      merge(totals, totals_of(point));
    }
    std::erase_if(run.report->metrics, [&](const MetricTotals& metric) { return metric.name == name; });
    run.report->metrics.push_back(totals);
    run.curves[name] = {.whole = &curve};
  }

  RunView& run() { return runs_.front(); }

  Action press(std::string keys) {
    Action action{};
    for (const Input& input : take_inputs(keys))
      action = apply_input(state, input, draw_frame(state, ColourMode::text));
    return action;
  }

  void check(const std::string& name, ColourMode mode = ColourMode::text) const {
    const auto path = std::filesystem::path(STALLWATCH_GOLDEN) / (name + ".txt");
    const std::string frame = join_lines(draw_frame(state, mode).rows);
    if (std::getenv("STALLWATCH_WRITE_GOLDEN") != nullptr) std::ofstream(path) << frame;
    INFO(name);
    CHECK(frame == read_file(path).value_or(""));
  }

  State state;

 private:
  std::deque<RunView> runs_;
  std::deque<Curve> curves_;
};

TEST_CASE("each view is its golden frame, small and large") {
  Sample sample;
  for (const char* status : {"finished", "failed", "killed", "stopped", "lost"})
    sample.add(status + std::string("-run"), status);
  for (const Size size : {Size{80, 24}, Size{200, 50}}) {
    sample.state.size = size;
    for (const std::string view : {"1training", "2pipeline", "3system", "4metrics"}) {
      sample.press(view.substr(0, 1));
      sample.check(view.substr(1) + '-' + std::to_string(size.columns));
    }
  }
  sample.state.size = {};
  sample.press("1");
  sample.check("colour", ColourMode::colour);
  sample.check("monochrome", ColourMode::monochrome);
}

TEST_CASE("each state of the dashboard is its golden frame") {
  const std::map<std::string, void (*)(Sample&)> states{
      {"empty", [](Sample& sample) { sample.state = {}; }},
      {"help", [](Sample& sample) { sample.press("?"); }},
      {"stale", [](Sample& sample) { sample.state.stale = "cannot list the runs: Permission denied"; }},
      {"question", [](Sample& sample) { sample.state.controls.question = "Stop resnet? Its job will be terminated."; }},
      {"reading", [](Sample& sample) { sample.run().report.reset(); }},
      {"unreadable", [](Sample& sample) { sample.run() = {.error = "cannot read it: Permission denied"}; }},
      {"narrow", [](Sample& sample) { sample.state.size = {50, 14}; }},
      {"tiny", [](Sample& sample) { sample.state.size = {20, 5}; }},
      {"lost", [](Sample& sample) { sample.run().report->run.state = "lost"; }},
      {"behind",
       [](Sample& sample) {
         sample.run().unread_points = 4200;
         sample.run().report->quality.dropped_events = 17;
         sample.run().report->training = {.steps = 1200};
         sample.run().report->cost.reset();
       }},
      {"failed",
       [](Sample& sample) {
         Report& report = *sample.run().report;
         report.run.state = "failed";
         report.run.exit_code = 1;
         report.verdict = {.cause = Cause::failed};
         report.messages.push_back({.time_s = 545, .level = "error", .text = "RuntimeError: the loss is NaN"});
         report.final_errors = {report.messages.back()};
         sample.add_metric(sample.run(), "loss", 1, [](double step) { return step > 1100 ? NAN : 300 / (step + 150); });
       }},
      {"overlaid",
       [](Sample& sample) {
         sample.add_metric(sample.add("基准-baseline", "finished"), "loss", 1,
                           [](double step) { return 2 - (step / 1000); });
         sample.press("fj 4lm+/lo");
       }},
  };
  for (const auto& [name, arrange] : states) {
    Sample sample;
    arrange(sample);
    sample.check(name);
  }
}

TEST_CASE("the training view at 100x30 has the phases, the tokens, the fix and what was not checked") {
  Sample sample;
  sample.state.size = {100, 30};
  Report& report = *sample.run().report;
  report.throughput = {.unit = "step", .per_s = 2.2, .tokens_per_s = 9000, .padding_share = 0.4};
  report.not_checked = {Unchecked::kernels};
  const std::string frame = join_lines(draw_frame(sample.state, ColourMode::text).rows);
  for (const char* text : {"input 73%  backward 15%", "9000 tokens/s", "40% padding", "num_workers=4", "GPU kernels"}) {
    INFO(text);
    CHECK(frame.contains(text));
  }
}

TEST_CASE("a failed job's error comes first, and all of it can be scrolled to") {
  Sample sample;
  Report& report = *sample.run().report;
  report.run.state = "failed";
  report.run.exit_code = 1;
  report.verdict = {.cause = Cause::failed};
  std::string error = "RuntimeError: in a worker";
  for (int line = 0; line < 25; ++line) error += "\n  File data.py";
  report.messages = {{.level = "error", .text = error + "\n" + std::string(90, 'x') + "KeyError: 7"}};
  report.final_errors = report.messages;
  const auto frame = [&] { return join_lines(draw_frame(sample.state, ColourMode::text).rows); };
  CHECK(frame().contains("The job failed.\n  RuntimeError: in a worker\n    File data.py"));
  CHECK_FALSE(frame().contains("KeyError: 7"));
  sample.press("\x1b[6~\x1b[6~");
  CHECK(frame().contains("KeyError: 7"));
}

TEST_CASE("no keys, size or text make a frame overflow or steer the terminal") {
  const std::string hostile =
      "\x1b]0;x\a\x1b["
      "2J\xc2\x9b\r\n\xff宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽宽";
  Sample sample;
  Report& report = *sample.run().report;
  for (std::string* text :
       {&report.verdict.fixes[0].to, &*report.verdict.target, &report.run.hosts[0], &report.messages[0].text,
        &report.stages[1].name, &report.fixes[0].to, &*report.gpus[0].name, &report.memory.processes[0].name})
    *text = hostile;
  sample.add_metric(sample.run(), hostile, 1, [](double step) {
    return step == 5 ? -1.7e308 : step == 9 ? 1.7e308 : 0;
  });
  sample.add_metric(sample.add(hostile, "failed"), "loss", 1200, [](double) { return HUGE_VAL; });
  const auto keys =
      split("1|2|3|4|j|k|f| |]|[|+|+|-|l|m|?|?|\x1b|\x1b[C|\x1b[D|\x1b[6~|\x1b[<0;9;3M|\x1b[<64;50;9M|/\xe5\r", "|");
  std::minstd_rand random(1);
  for (int round = 0; round < fuzz_rounds(200); ++round) {
    const Size size = sample.state.size = {.columns = 1 + static_cast<int>(random() % 180),
                                           .rows = 1 + static_cast<int>(random() % 45)};
    sample.press(std::string(keys[random() % keys.size()]));
    const Lines rows = draw_frame(sample.state, ColourMode::text).rows;
    REQUIRE(std::ssize(rows) == size.rows);
    for (const std::string& row : rows) {
      INFO(row);
      REQUIRE(printable(row) == row);
      REQUIRE(std::cmp_less_equal(display_width(row), size.columns));
    }
  }
}

TEST_CASE("only a yes confirms, and a key that comes in two pieces is one key") {
  Sample sample;
  CHECK(sample.press("s") == Action::stop);
  for (const char* key : {"n", "\r", "q", "y"}) {
    sample.state.controls.question = "Stop?";
    CHECK(sample.press(key) == (*key == 'y' ? Action::confirm : Action::nothing));
  }
  CHECK(sample.press("y") == Action::nothing);
  CHECK(sample.press("/q") == Action::nothing);
  std::string bytes = "\x1b[<0;1";
  CHECK(take_inputs(bytes).empty());
  const auto inputs = take_inputs(bytes += "2;7M\x1b[<0;12;7m");
  REQUIRE(inputs.size() == 1);
  CHECK(std::tuple{inputs[0].key, inputs[0].column, inputs[0].row} == std::tuple{std::string("click"), 11, 6});
}

}  // namespace
}  // namespace stallwatch::testing
