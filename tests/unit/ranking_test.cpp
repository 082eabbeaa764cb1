

#include <csignal>

#include "analysis/analyze.hpp"
#include "support.hpp"
#include "view/text.hpp"

namespace stallwatch::testing {
namespace {

// A hundred warm steps in ten seconds, of which `input_s` is spent waiting for a loader with no workers.
Run training_run(double input_s, const std::vector<const char*>& settings = {}) {
  Job job(10, 4);
  job.stage(kTrainer, 10 - input_s);
  job.stage(kLoader, input_s).alive_ns = secs(input_s);
  RankTotals rank{{.position = 100, .began_ns = 0, .moved_at_ns = secs(10), .stepped_at_ns = secs(10)}};
  rank.steps = rank.warm_steps = job.totals().job.steps = 100;
  rank.warm_ns[index_of(Phase::input)] = secs(input_s);
  rank.warm_ns[index_of(Phase::forward)] = secs(10 - input_s);
  rank.phase_ns = rank.warm_ns;
  job.totals().ranks = {rank};
  Run run = job.run();
  run.notes = {{.kind = NoteKind::setting, .text = "workers 0"}, {.kind = NoteKind::setting, .text = "device cpu"}};
  for (const char* setting : settings) run.notes.push_back({.kind = NoteKind::setting, .text = setting});
  return run;
}

TEST_CASE("each setting is found by its name") {
  for (std::size_t row = 0; row <= static_cast<std::size_t>(Setting::overlap); ++row)
    CHECK(find_setting(traits_of(static_cast<Setting>(row)).name) == static_cast<Setting>(row));
  CHECK(std::string(traits_of(Setting::precision).name) == "precision");
}

TEST_CASE("with no replay, a fix is estimated, within the cores, and spelled for the job's framework") {
  const Report report = analyze(training_run(9, {"framework transformers"}));
  REQUIRE(report.fixes.size() == 1);
  const Fix& fix = report.fixes[0];
  CHECK(std::tuple{fix.setting, fix.basis, fix.to} == std::tuple{Setting::num_workers, Basis::estimated, "4"});
  CHECK(fix.prediction.speedup() == Approx(4));
  CHECK(render_text(report, {}).contains("TrainingArguments(dataloader_num_workers=4)"));
}

TEST_CASE("a job with no finding is told what was not checked, and never what it does already") {
  const auto unchecked = [](const std::vector<const char*>& settings) {
    return analyze(training_run(0.1, settings)).not_checked;
  };
  using enum Unchecked;
  CHECK(unchecked({"precision float32"}) == std::vector{precision, compile, operators});
  CHECK(unchecked({"precision bfloat16"}) == std::vector{compile, operators});
  CHECK(unchecked({"precision bfloat16", "compile true"}) == std::vector{operators});
}

TEST_CASE("a job that failed leads with its whole error, and gets no advice on speed") {
  Run run = training_run(9);
  run.ending->exit_code = 1;
  const std::string error = "ValueError: " + std::string(3000, 'x') + "\nthe last line";
  run.notes.push_back({.time_ns = secs(10), .kind = NoteKind::error, .text = error});
  const Report report = analyze(run);
  CHECK(report.verdict.cause == Cause::failed);
  CHECK(report.findings.size() == 1);
  CHECK(report.fixes.empty());
  const std::string text = render_text(report, {});
  CHECK(text.starts_with("The job failed: " + error));
  CHECK_FALSE(text.contains("num_workers"));
}

TEST_CASE("a job that was interrupted or preempted keeps its verdict on speed, unlike one that crashed") {
  const auto cause_after = [](RunEnding ending) {
    Run run = training_run(9);
    ending.wall_ns = secs(10);
    run.ending = ending;
    return analyze(run).verdict.cause;
  };
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    CHECK(cause_after({.signal = signal}) == Cause::input);
    CHECK(cause_after({.exit_code = 128 + signal}) == Cause::input);
  }
  CHECK(cause_after({.signal = SIGSEGV}) == Cause::failed);
  CHECK(cause_after({.exit_code = 2}) == Cause::failed);
}

TEST_CASE("a job that exits with an error status after Ctrl-C has not failed") {
  Run run = training_run(9);
  run.ending->exit_code = 1;
  run.ending->interrupted_at_ns = secs(9);
  CHECK(analyze(run).verdict.cause == Cause::input);
}

TEST_CASE("an error that the job outlived is not blamed for its crash") {
  Run run = training_run(9);
  run.intervals[0].end_ns = run.recorded_ns = secs(3600);
  run.ending = RunEnding{.wall_ns = secs(3600), .signal = SIGSEGV};
  run.notes.push_back({.time_ns = secs(5), .kind = NoteKind::error, .text = "in a thread: KeyError"});
  CHECK(analyze(run).final_errors.empty());
}

TEST_CASE("a job that raises an error and is slow to exit has failed, and does not hang") {
  Run run = training_run(9);
  Job exiting(8);
  exiting.stage(kTrainer);
  exiting.totals().begin_ns = secs(10);
  exiting.totals().end_ns = run.recorded_ns = secs(18);
  run.intervals.push_back(exiting.totals());
  run.ending = RunEnding{.wall_ns = secs(18), .exit_code = 1};
  CHECK(analyze(run).verdict.cause == Cause::failed);
  run.ending = RunEnding{.wall_ns = secs(18), .signal = SIGKILL};
  CHECK(analyze(run).verdict.cause == Cause::hang);
}

TEST_CASE("more workers for an iterable data set come with their precondition") {
  CHECK(analyze(training_run(9, {"iterable_dataset true"})).fixes.at(0).needs_sharding);
  CHECK_FALSE(analyze(training_run(9)).fixes.at(0).needs_sharding);
}

TEST_CASE("a job that died at its limit of file descriptors is told so, and one that finished there is not") {
  Run run = training_run(9);
  run.intervals[0].job.open_files = 510;
  run.intervals[0].job.open_file_limit = 512;
  CHECK(analyze(run).verdict.cause == Cause::input);
  run.ending = RunEnding{.wall_ns = secs(10), .signal = SIGKILL};
  CHECK(analyze(run).verdict.target == "file descriptors");
}

TEST_CASE("a job that is still importing gets no verdict") {
  Job job(2);
  job.stage("main", 2);
  job.totals().lines = {
      {.stage = "main", .file = "a.py", .line = 1, .samples = 90, .weight_ns = secs(1.8), .part = kImports}};
  Run run = job.run();
  run.ending.reset();
  run.live = true;
  CHECK(analyze(run).verdict.cause == Cause::unknown);
  run.intervals[0].lines[0].part = "";
  CHECK(analyze(run).verdict.cause == Cause::stage_cpu);
}

}  // namespace
}  // namespace stallwatch::testing
