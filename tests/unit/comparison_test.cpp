// `compare` on runs built by hand: its unit, its interval, and each way in which a slowdown could pass the gate.
#include "analysis/comparison.hpp"

#include <functional>
#include <random>
#include <utility>

#include "analysis/analyze.hpp"
#include "support.hpp"

namespace stallwatch::testing::comparing {
namespace {

// A loop with an interval for each step.
struct SteppedRun {
  std::int64_t steps = 200;
  std::function<double(std::int64_t)> step_s = [](std::int64_t) { return 0.1; };
  std::int64_t samples = 8;  // in each step, as are the next two
  std::int64_t tokens = 0;
  std::optional<std::int64_t> padding;
  double evaluation_s = 0;  // after every 50th step
  double startup_s = 1;
  double teardown_s = 0;
  RunEnding ending{.exit_code = 0};

  [[nodiscard]] Run build() const {
    Run run{.start = {.name = "job"}, .ending = ending};
    const auto add_interval = [&](double length_s) -> Totals& {
      const Nanos begin = std::exchange(run.recorded_ns, run.recorded_ns + secs(length_s));
      return run.intervals.emplace_back(
          Totals{.begin_ns = begin, .end_ns = run.recorded_ns, .covered_ns = secs(length_s)});
    };
    add_interval(startup_s);
    for (std::int64_t step = 1; step <= steps; ++step) {
      RankTotals rank;
      rank.began_ns = secs(startup_s);
      rank.position = step;
      rank.steps = rank.warm_steps = 1;
      rank.samples = rank.warm_samples = samples;
      rank.tokens = rank.warm_tokens = tokens;
      rank.warm_padding = padding;
      const double forward_s = step_s(step);
      const double pause_s = step % 50 == 0 ? evaluation_s : 0;
      rank.warm_ns[index_of(Phase::forward)] = secs(forward_s);
      rank.warm_ns[index_of(Phase::evaluation)] = secs(pause_s);
      rank.phase_ns = rank.warm_ns;
      Totals& interval = add_interval(forward_s + pause_s);
      rank.moved_at_ns = rank.stepped_at_ns = interval.end_ns;
      interval.job = {.events = 10, .steps = 1, .step_items = samples};
      interval.ranks = {rank};
    }
    if (teardown_s > 0) add_interval(teardown_s);
    run.ending->wall_ns = run.recorded_ns;
    return run;
  }
};

auto each_takes(double seconds) {
  return [seconds](std::int64_t) { return seconds; };
}

Comparison compare(const Run& before, const Run& after) {
  return compare_runs({before, analyze(before)}, {after, analyze(after)});
}
Comparison compare(const SteppedRun& before, const SteppedRun& after) { return compare(before.build(), after.build()); }

Gate gate(const auto& before, const auto& after) { return check_gate(compare(before, after), 5); }
double margin(const SteppedRun& run) { return compare(run, run).speedup.high - 1; }

TEST_CASE("compare goes by tokens only where they mean the same in both runs") {
  const SteppedRun padded{.tokens = 800};
  const SteppedRun real{.tokens = 200, .padding = 600};
  const Comparison trimmed = compare(real, {.step_s = each_takes(0.05), .tokens = 200, .padding = 0});
  CHECK(trimmed.unit == "token");
  CHECK(trimmed.speedup.value == Approx(2));
  CHECK(compare(padded, padded).unit == "token");
  CHECK(compare(padded, real).unit == "sample");
  CHECK(compare(padded, real).speedup.value == Approx(1));
  // More padding that cannot be seen makes more tokens a second, and a slower job.
  CHECK_FALSE(gate(padded, SteppedRun{.step_s = each_takes(0.15), .tokens = 1600}).passes());
}

TEST_CASE("compare falls back on wall time when steps of unknown size may have changed") {
  const SteppedRun base{.samples = 0};
  CHECK(compare(base, base).unit == "step");
  const SteppedRun halved{.steps = 400, .step_s = each_takes(0.08), .samples = 0};
  CHECK(compare(base, halved).unit == "run");
  CHECK(compare(base, halved).speedup.value == Approx(21.0 / 33));
  CHECK(gate(base, halved).result == Gate::Result::slower);
  CHECK(gate(base, SteppedRun{.steps = 100, .step_s = each_takes(0.2), .samples = 0}).passes());
}

TEST_CASE("a loop that runs until a deadline is compared by its rate, not by its equal wall time") {
  const SteppedRun slower{.steps = 154, .step_s = each_takes(0.13), .samples = 0};
  CHECK(compare(SteppedRun{.samples = 0}, slower).unit == "step");
  CHECK(gate(SteppedRun{.samples = 0}, slower).result == Gate::Result::slower);
  const SteppedRun long_steps{.steps = 20, .step_s = each_takes(1), .samples = 0};
  CHECK_FALSE(gate(long_steps, SteppedRun{.steps = 14, .step_s = each_takes(1.5), .samples = 0}).passes());
}

TEST_CASE("pauses slow a run down and do not widen its interval") {
  const SteppedRun evaluating{.evaluation_s = 5};
  const SteppedRun unlabelled{.step_s = [](std::int64_t step) { return step % 17 == 0 ? 2 : 0.1; }};
  CHECK(compare({}, evaluating).speedup.value == Approx(0.5));
  for (const SteppedRun& pausing : {evaluating, unlabelled}) {
    CHECK(margin(pausing) <= margin({}));
    CHECK(gate(SteppedRun{}, pausing).result == Gate::Result::slower);
  }
}

TEST_CASE("shorter and less even runs get a wider interval") {
  std::mt19937 chance(1);
  std::uniform_real_distribution<double> uneven(0.06, 0.14);
  CHECK(margin({.steps = 5}) > margin({.steps = 20}));
  CHECK(margin({.steps = 20}) > margin({}));
  CHECK(margin({.step_s = [&](std::int64_t) { return uneven(chance); }}) > 1.3 * margin({}));
}

TEST_CASE("noise excuses a small slowdown of short runs, but never a large one") {
  const auto brief = [](double step_s) { return SteppedRun{.steps = 4, .step_s = each_takes(step_s)}; };
  CHECK(gate(brief(0.01), brief(0.011)).result == Gate::Result::within_noise);
  CHECK(gate(brief(0.01), brief(0.0153)).result == Gate::Result::too_noisy);
}

TEST_CASE("time before the first step or after the last fails the gate") {
  for (const SteppedRun& slower : {SteppedRun{.startup_s = 10}, SteppedRun{.teardown_s = 10}}) {
    CHECK(compare({}, slower).speedup.value == Approx(1));
    CHECK(gate(SteppedRun{}, slower).result == Gate::Result::slower);
    CHECK(gate(SteppedRun{}, slower).measure == Gate::Measure::whole_run);
  }
  // Doing less work does not hide it, and doing more is no slowdown.
  CHECK_FALSE(gate(SteppedRun{}, SteppedRun{.steps = 100, .startup_s = 10}).passes());
  CHECK(compare({}, {.steps = 600}).whole_run->value == Approx(1));
}

TEST_CASE("a second run that did not finish fails the gate, unless the user or a cap ended it") {
  for (const RunEnding& ending : {RunEnding{.exit_code = 1}, RunEnding{.signal = 9}, RunEnding{},
                                  RunEnding{.signal = 15, .stop_reason = "--stop-if nan"}})
    CHECK(gate(SteppedRun{}, SteppedRun{.ending = ending}).result == Gate::Result::failed);
  const RunEnding capped{.signal = 15, .stop_reason = "--max-time"};
  CHECK(gate(SteppedRun{}, SteppedRun{.steps = 90, .ending = capped}).passes());
  CHECK_FALSE(gate(SteppedRun{}, SteppedRun{.steps = 90, .teardown_s = 11, .ending = capped}).passes());
}

TEST_CASE("the wall time of a run that was cut short proves nothing") {
  const SteppedRun whole{.steps = 0, .startup_s = 10};
  const SteppedRun capped{.steps = 0, .startup_s = 10, .ending = {.signal = 15, .stop_reason = "--max-time"}};
  CHECK(gate(whole, whole).passes());
  CHECK(gate(whole, capped).result == Gate::Result::incomplete);
  CHECK(gate(capped, whole).result == Gate::Result::incomplete);
}

TEST_CASE("a run that dropped events is compared by wall time") {
  Run undercounted = SteppedRun{}.build();
  undercounted.intervals.back().job.dropped_events = 1000;
  CHECK(compare(undercounted, SteppedRun{}.build()).fallback == Fallback::dropped_events);
}

TEST_CASE("a pipeline whose batches changed size is compared by the rows before them") {
  const auto pipeline = [](double wall_s, std::int64_t batches) {
    Job job(wall_s);
    for (const char* name : {"read", "batch", "write"}) job.stage(name, 1);
    job.channel("read", "batch", 50, 6400);
    job.channel("batch", "write", 50, batches);
    return job.run();
  };
  const Comparison comparison = compare(pipeline(10, 100), pipeline(15, 400));
  CHECK(comparison.unit == "row");
  CHECK(comparison.before.per_s == Approx(640));
  CHECK(check_gate(comparison, 5).result == Gate::Result::slower);
  CHECK(compare(pipeline(10, 100), pipeline(10, 150)).speedup.value == Approx(1));
}

TEST_CASE("a server that keeps up with its clients fails the gate if it serves them slower") {
  Comparison comparison{.service = SpeedRatio{.value = 0.5, .low = 0.4, .high = 0.6}};
  CHECK(check_gate(comparison, 5).measure == Gate::Measure::service);
  CHECK_FALSE(check_gate(comparison, 5).passes());
}

}  // namespace
}  // namespace stallwatch::testing::comparing
