// The limits of the rules for bad settings: what they must leave alone.
#include "analysis/analyze.hpp"
#include "support.hpp"
#include "view/explanation.hpp"
#include "view/text.hpp"

namespace stallwatch::testing {
namespace {

using NotedSettings = std::vector<std::string>;

// A second of training on one of four cores for each of `steps`. Its model is in native code for `native_share`.
Run steps_in_each_second(const std::vector<std::int64_t>& steps, const NotedSettings& settings,
                         double native_share = 1) {
  Run run = Job(static_cast<double>(steps.size())).run();
  run.intervals.clear();
  std::int64_t position = 0;
  for (const std::int64_t count : steps) {
    Job job(1, 4);
    StageTotals& trainer = job.stage(kTrainer, 1);
    saw(trainer, Activity::native, native_share);
    saw(trainer, Activity::python, 1 - native_share);
    Totals& interval = run.intervals.emplace_back(job.totals());
    interval.end_ns = std::ssize(run.intervals) * kSecond;
    interval.begin_ns = interval.end_ns - kSecond;
    interval.job.idle_core_ns = 3 * kSecond;
    interval.job.initial_cores = 4;
    position += count;
    RankTotals rank{
        {.position = position, .began_ns = 0, .moved_at_ns = interval.end_ns, .stepped_at_ns = interval.end_ns}};
    rank.steps = rank.warm_steps = interval.job.steps = count;
    rank.warm_ns[index_of(Phase::forward)] = rank.phase_ns[index_of(Phase::forward)] = kSecond;
    interval.ranks = {rank};
  }
  run.notes = {{.kind = NoteKind::setting, .text = "device cpu"}};
  for (const std::string& setting : settings) run.notes.push_back({.kind = NoteKind::setting, .text = setting});
  return run;
}

Cause verdict_on(const Run& run) { return analyze(run).verdict.cause; }

TEST_CASE("a tracer is blamed only in a job that runs much Python") {
  CHECK(verdict_on(steps_in_each_second({50, 50}, {"debug_modes coverage"}, 0.4)) == Cause::debug_mode);
  CHECK(analyze(steps_in_each_second({50, 50}, {"debug_modes coverage"}, 0.95)).findings.empty());
}

TEST_CASE("every debug mode has a message and the code that turns it off") {
  for (auto row = static_cast<int>(Setting::detect_anomaly); row < static_cast<int>(Setting::replicas); ++row) {
    const auto mode = static_cast<Setting>(row);
    const Report report =
        analyze(steps_in_each_second({50, 50}, {std::string("debug_modes ") + traits_of(mode).name}, 0.4));
    REQUIRE(report.findings.size() == 1);
    CHECK(explain(report.findings[0], report).remedy.contains(traits_of(mode).code[0]));
  }
}

TEST_CASE("more threads are advised only if the job limited them and its operators are large") {
  const NotedSettings limited{"threads 1", "threads_line /job/train.py:7"};
  const Report report = analyze(steps_in_each_second({50, 50}, limited));
  REQUIRE(report.verdict.cause == Cause::idle_cores);
  CHECK(render_text(report, {}).contains("torch.set_num_threads(4) at train.py:7"));
  CHECK(verdict_on(steps_in_each_second({50, 50}, limited, 0.7)) == Cause::stage_cpu);
  CHECK(verdict_on(steps_in_each_second({50, 50}, {"threads 1"})) == Cause::stage_cpu);
}

TEST_CASE("a slowdown is a steady rise in the time for the same work") {
  Run run = steps_in_each_second({80, 60, 40, 20}, {});
  CHECK(verdict_on(run) == Cause::slowdown);
  for (Totals& interval : run.intervals) interval.ranks[0].warm_tokens = 1000;  // The sequences grow longer.
  CHECK(verdict_on(run) == Cause::stage_cpu);
  CHECK(verdict_on(steps_in_each_second({80, 80, 20, 20}, {})) == Cause::stage_cpu);
}

TEST_CASE("a pinned stage is blamed only if its threads queue") {
  Run run = steps_in_each_second({50, 50}, {});
  for (Totals& interval : run.intervals) interval.job.cores = interval.stages[0].allowed_cores = 1;
  CHECK(verdict_on(run) == Cause::stage_cpu);
  for (Totals& interval : run.intervals) interval.stages[0].helper_run_queue_ns = 2 * kSecond;
  const Report report = analyze(run);
  REQUIRE(report.findings.size() == 1);
  CHECK(report.verdict.cause == Cause::affinity);
  CHECK(report.fixes.at(0).prediction.speedup() == Approx(3));
}

TEST_CASE("trimming the padding promises a compiled model no gain") {
  const auto basis = [](const char* compile) {
    return analyze(steps_in_each_second({50, 50}, {"padding_pct 70", "trimmable_pct 60", compile})).fixes.at(0).basis;
  };
  CHECK(basis("compile false") == Basis::estimated);
  CHECK(basis("compile true") == Basis::untested);
  CHECK(analyze(steps_in_each_second({50, 50}, {"padding_pct 30", "trimmable_pct 0"})).findings.empty());
}

}  // namespace
}  // namespace stallwatch::testing
