#include "analysis/analyze.hpp"

#include <algorithm>
#include <format>
#include <ranges>

#include "analysis/cost.hpp"
#include "analysis/device/gpus.hpp"
#include "analysis/device/judge.hpp"
#include "analysis/elsewhere.hpp"
#include "analysis/imported_logs.hpp"
#include "analysis/metrics.hpp"
#include "analysis/models/models.hpp"
#include "analysis/outcome.hpp"
#include "analysis/parts.hpp"
#include "analysis/perspective.hpp"
#include "analysis/prediction/foresee.hpp"
#include "analysis/prediction/phases.hpp"
#include "analysis/quality.hpp"
#include "analysis/serving/server.hpp"
#include "analysis/steady.hpp"
#include "analysis/throughput.hpp"
#include "analysis/training/judge.hpp"
#include "analysis/training/progress.hpp"
#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "analysis/usage.hpp"
#include "analysis/verdict.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

// The stretch that a verdict is about: the warm steps, else one thread's loop, else the flow of items.
std::span<const Totals> choose_stretch(const Run& run, Totals& whole) {
  if (!has_a_recorder(run)) return run.intervals;
  if (const auto steps = training_part(run.intervals); !steps.empty()) return steps;
  if (const auto served = serving_part(run.intervals); !served.empty() && whole.job.steps == 0) return served;
  const auto serial = whole.job.steps == 0 ? serial_part(run.intervals, whole) : std::span<const Totals>{};
  if (serial.empty()) {
    const auto flow = steady_part(run.intervals);
    return flow.size() == run.intervals.size() ? device_part(flow) : flow;
  }
  // Whatever went through them, such as weights being loaded, was no item of that loop.
  whole.channels.clear();
  whole.links.clear();
  return serial;
}

std::vector<const RankTotals*> ranks_with_phases(const Totals& whole) {
  std::vector<const RankTotals*> ranks;
  for (const RankTotals& rank : whole.ranks) {
    if (rank.began_ns) ranks.push_back(&rank);
  }
  // A launcher that made an optimizer before it started the ranks is none of them.
  if (ranks.size() > 1 && ranks.front()->rank == kNoRank && ranks.front()->steps == 0) ranks.erase(ranks.begin());
  return std::ranges::any_of(ranks, [](const RankTotals* rank) { return rank->steps > 0; }) ? ranks : decltype(ranks){};
}

void add_training(Report& report, const Loop& loop) {
  const RankTotals* slow = slow_rank(loop);
  const RankTotals& lead = slow != nullptr ? *slow : loop.first();
  auto [verdict, findings] = judge_training(loop, {.verdict = report.verdict, .findings = report.findings});
  report.verdict = std::move(verdict);
  report.findings = std::move(findings);
  report.throughput = measure_step_rate(loop, lead);
  report.training = measure_training(loop, lead);
  for (StageReport& stage : report.stages) {
    // While a loader runs inside its thread, the trainer is as starved as if it waited for workers.
    const Figure input = report.training->by_rank[report.training->lead].phases[index_of(Phase::input)];
    if (stage.name == kTrainer && loop.setting("workers") == "0")
      stage.starved_share = std::max(stage.starved_share, input);
  }
  if (const auto missing = report.training->ranks - std::ssize(loop.ranks); missing > 0) {
    report.quality.unseen.push_back(std::format("{} of the {} ranks; {}", missing, report.training->ranks,
                                                loop.run.start.source == Source::trace
                                                    ? "import their traces with these"
                                                    : "on other hosts, record them with the same --join"));
  }
}

void add_plain_steps(Report& report, const Run& run, const Totals& whole) {
  report.training = measure_plain_steps(run, report.run, whole);
  if (!report.training) return;
  if (report.throughput) report.throughput->unit = "step";
  const char* lack = "the phases of a step, and metrics that the script does not log: only PyTorch gives those";
  if (report.run.versions.size() > 1 || whole.job.steps == 0) report.quality.unseen.emplace_back(lack);
}

void add_inference(Report& report, const Run& run, const Totals& whole, std::span<const Totals> steady_intervals,
                   const Totals& steady) {
  report.models = measure_models(run.inference, report.ranges);
  report.server = measure_server(report, whole, steady);
  if (report.server && !report.training) judge_server(report, steady_intervals, steady);
  if (!has_a_recorder(run) && !report.models.empty() && !report.training) judge_models_alone(report, run, whole);
  judge_models(report, run, steady);
}

// A trace has the host's events first, so a cut one may have lost all of the device's.
void doubt_a_cut_trace(Report& report) {
  if (report.verdict.confidence == "high") report.verdict.confidence = "low";
  if (!report.gpus.empty()) return;
  report.verdict = {.summary = "No verdict: the trace is cut before any work on a GPU. A whole one would tell."};
  report.findings.clear();
}

void add_phases(Report& report, const Run& run, std::span<const Totals> steady, const std::vector<Replayed>& tried) {
  for (const auto intervals : find_phases(steady, report.stages)) {
    const Run part{.start = run.start,
                   .ending = RunEnding{.wall_ns = intervals.back().end_ns, .exit_code = 0},
                   .recorded_ns = intervals.back().end_ns,
                   .is_excerpt = true,
                   .intervals = {intervals.begin(), intervals.end()},
                   .notes = run.notes};
    const Verdict verdict = analyze(part).verdict;
    report.phases.push_back({.from_s = seconds(intervals.front().begin_ns),
                             .to_s = seconds(intervals.back().end_ns),
                             .cause = verdict.cause,
                             .target = verdict.target,
                             .summary = verdict.summary});
    add_best_change(report.phases.back(), tried);
  }
}

Analysis analyze_with(const Run& run, const DetailSource* detail) {
  Totals whole = sum_of(run.intervals);
  const auto is_a_side_loop = [main_loop = find_main_loop(whole)](const LoopTotals& loop) {
    return loop.name != main_loop;
  };
  std::erase_if(whole.loops, is_a_side_loop);
  const auto steady_intervals = choose_stretch(run, whole);
  Totals steady = sum_of(steady_intervals);
  std::erase_if(steady.loops, is_a_side_loop);
  const PipelineReport pipeline = measure_pipeline(whole, steady);
  auto [verdict, findings] = judge(steady, pipeline);
  Report report{.run = describe_run(run),
                .throughput = measure_throughput(whole, steady_intervals, steady, pipeline),
                .verdict = std::move(verdict),
                .findings = std::move(findings),
                .stages = pipeline.stages,
                .channels = pipeline.channels,
                .ranges = measure_ranges(whole),
                .resources = measure_resources(whole, pipeline),
                .quality = assess_quality(run, whole),
                .messages = collect_messages(run),
                .last_events = describe_last_events(run, pipeline.channels)};
  add_metrics(report, whole);
  const Loop loop{run, report.run, whole, steady, pipeline, ranks_with_phases(whole)};
  const bool is_of_logs = run.start.source == Source::log;
  if (is_of_logs) {
    report.training = measure_logged_steps(run, report.run, whole);
  } else if (loop.ranks.empty()) {
    report.verdict.elsewhere = describe_unjudged(run.intervals, steady_intervals);
    add_plain_steps(report, run, whole);
  } else {
    add_training(report, loop);
    if (report.run.state == "finished") report.verdict.elsewhere = describe_time_after_steps(run.intervals);
  }
  const DeviceRecords records{run, whole, steady_intervals, loop.ranks.empty() ? nullptr : &loop};
  Foresight foresight;
  if (detail != nullptr) {
    foresight = foresee(report, records, steady, pipeline, *detail);
    add_phases(report, run, steady_intervals, foresight.tried);
  }
  if (!is_of_logs) judge_devices(report, records);
  add_gpus(report, whole);
  if (is_of_logs) judge_logs(report, whole);
  add_inference(report, run, whole, steady_intervals, steady);
  if (!report.training) report.training = measure_steps_of_loss(run, report);
  if (run.ending && run.ending->is_cut != 0 && report.models.empty()) doubt_a_cut_trace(report);
  if (const auto epoch = std::ranges::find(report.metrics, "epoch", &MetricTotals::name);
      report.training && epoch != report.metrics.end())
    report.training->epoch = epoch->last;

  std::optional<Verdict> hang;
  if (report.run.state != "finished") hang = loop.ranks.empty() ? find_hang(run.intervals) : find_stuck_loop(loop);
  put_in_perspective(report, run, whole, hang, steady_intervals);
  add_costs(report, run, whole.covered_ns);
  return {.report = std::move(report), .predictor = std::move(foresight.predictor)};
}

}  // namespace

Report analyze(const Run& run) { return analyze_with(run, nullptr).report; }
Analysis analyze(const Run& run, const DetailSource& detail) { return analyze_with(run, &detail); }

Report analyze_last(Run run, Nanos stretch) {
  std::erase_if(run.intervals, [&](const Totals& interval) { return interval.end_ns <= run.recorded_ns - stretch; });
  run.is_excerpt = true;
  return analyze(run);
}

}  // namespace stallwatch
