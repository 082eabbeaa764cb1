#include <csignal>

#include "analysis/analyze.hpp"
#include "support.hpp"
#include "view/text.hpp"

namespace stallwatch::testing {
namespace {

// read feeds work, which the test then describes.
struct TwoStages : Job {
  explicit TwoStages(std::int64_t cores = 8) : Job(10, cores) {
    stage("read", 1, 0, 9);
    work = &stage("work");
    channel("read", "work", 99);
  }
  StageTotals* work;
};

TEST_CASE("a stage that computes while cores are free is a loss, priced by the hour") {
  TwoStages job;
  job.work->cpu_ns = secs(10);
  Run run = job.run();
  run.start.usd_per_hour = 36;
  const Report report = analyze(run);
  CHECK(report.verdict.cause == Cause::stage_cpu);
  CHECK(report.verdict.target == "work");
  CHECK(report.verdict.confidence == Confidence::high);
  REQUIRE(report.findings.size() == 1);
  CHECK(report.findings[0].lost_s == Approx(9));
  CHECK(report.cost->spent_usd == Approx(0.1));
  CHECK(*report.findings[0].lost_usd == Approx(0.09));
  CHECK_FALSE(report.cost->wasted_usd);  // only a replay can tell
  CHECK(*report.throughput->per_s == Approx(10));
}

TEST_CASE("a stage that keeps every core busy has no finding, and the report says what it did not check") {
  TwoStages job(4);
  job.work->cpu_ns = secs(10);
  job.work->helper_cpu_ns = secs(28);
  const Report report = analyze(job.run());
  CHECK(report.verdict.target == "work");
  CHECK(report.findings.empty());
  CHECK(!report.not_checked.empty());
}

TEST_CASE("a stage that sleeps is waiting, even while its pool spins") {
  TwoStages job;
  job.work->cpu_ns = secs(1);
  job.work->helper_cpu_ns = secs(10);
  saw(*job.work, Activity::sleep, 9);
  const Report report = analyze(job.run());
  CHECK(report.verdict.cause == Cause::stage_wait);
  CHECK(explain_verdict(report).summary.contains("sleeps"));
}

TEST_CASE("a stage that waits for its own busy pool is computing") {
  TwoStages job;
  job.work->helper_cpu_ns = secs(20);
  saw(*job.work, Activity::thread, 10);
  CHECK(analyze(job.run()).verdict.cause == Cause::stage_cpu);
}

TEST_CASE("a wait on another thread that no hook saw is unknown") {
  TwoStages job;
  saw(*job.work, Activity::thread, 10);
  Run run = job.run();
  run.start.usd_per_hour = 1;
  const Report report = analyze(run);
  CHECK(report.verdict.cause == Cause::unknown);
  CHECK(report.verdict.confidence == Confidence::none);
  CHECK_FALSE(report.cost->wasted_usd);
}

TEST_CASE("waiting for the GIL is the cause, unless there is only one core") {
  for (const std::int64_t cores : {8, 1}) {
    TwoStages job(cores);
    job.work->cpu_ns = secs(5);
    saw(*job.work, Activity::gil, 5);
    job.totals().job.idle_core_ns = 0;
    CHECK(analyze(job.run()).verdict.cause == (cores == 1 ? Cause::cores : Cause::gil));
  }
}

TEST_CASE("a GIL whose holder queues behind other programs is not the cause") {
  TwoStages job(2);
  job.work->cpu_ns = secs(2);
  job.work->run_queue_ns = secs(4);
  saw(*job.work, Activity::gil, 4);
  job.totals().job.idle_core_ns = 0;
  CHECK(analyze(job.run()).verdict.cause == Cause::cores);
}

TEST_CASE("queueing for a core blames the cores, and a quota outranks them") {
  TwoStages job(2);
  job.work->cpu_ns = job.work->run_queue_ns = secs(5);
  job.totals().job.idle_core_ns = secs(14);
  CHECK(analyze(job.run()).verdict.cause == Cause::stage_cpu);  // cores were free
  job.totals().job.idle_core_ns = 0;
  CHECK(analyze(job.run()).verdict.cause == Cause::cores);
  JobTotals& limits = job.totals().job;
  limits.quota_millicores = 500;
  limits.quota_periods = 100;
  limits.throttled_periods = 5;
  limits.throttled_ns = secs(0.1);
  CHECK(analyze(job.run()).verdict.cause == Cause::cores);
  limits.throttled_periods = 95;
  limits.throttled_ns = secs(5);
  CHECK(analyze(job.run()).verdict.cause == Cause::cpu_quota);
}

TEST_CASE("a side channel that is always empty does not clear a busy stage") {
  TwoStages job;
  job.work->cpu_ns = secs(10);
  job.stage("control", 0, 9.9);
  job.channel("control", "work", 0, 30);
  CHECK(analyze(job.run()).verdict.target == "work");
}

TEST_CASE("heartbeats between other threads do not outrank a main thread that computes") {
  Job job;
  job.stage("main", 10);
  saw(job.stage("beat"), Activity::sleep, 10);
  job.stage("listen", 0, 10);
  job.channel("beat", "listen", 0);
  CHECK(analyze(job.run()).verdict.target == "main");
}

TEST_CASE("a run that is too short, idle or empty gets no verdict") {
  Job brief(0.05);
  brief.stage("main", 0.05);
  CHECK(explain_verdict(analyze(brief.run())).summary.contains("too short"));
  Job idle;
  idle.stage("serve", 0, 10);
  CHECK(explain_verdict(analyze(idle.run())).summary.contains("no stage was busy"));
  const Report empty = analyze(Run{});
  CHECK(empty.verdict.cause == Cause::unknown);
  CHECK_FALSE(empty.quality.overhead_pct);
  CHECK_FALSE(empty.throughput);
}

TEST_CASE("start-up is left out of the verdict") {
  Job loading(4);
  loading.stage("main", 4);
  TwoStages flowing;
  saw(*flowing.work, Activity::disk, 10);
  Run run = flowing.run();
  run.intervals[0].begin_ns += secs(4);
  run.intervals[0].end_ns += secs(4);
  run.intervals.insert(run.intervals.begin(), loading.totals());
  const Report report = analyze(run);
  CHECK(report.verdict.target == "work");
  CHECK(report.verdict.stretch->from == 4);
  CHECK(*report.throughput->per_s == Approx(10));
}

TEST_CASE("a run's state says how it ended") {
  Run run = Job().run();
  CHECK(analyze(run).run.state == "finished");
  run.ending->exit_code = 3;
  CHECK(analyze(run).run.state == "failed");
  run.ending = RunEnding{.signal = SIGSEGV};
  CHECK(name_outcome(analyze(run).run) == "killed by SIGSEGV");
  CHECK(explain_verdict(analyze(run)).summary.starts_with("The job was killed by SIGSEGV."));
  run.ending.reset();
  CHECK(analyze(run).run.state == "lost");
  run.live = true;
  CHECK(analyze(run).run.state == "running");
}

}  // namespace
}  // namespace stallwatch::testing
