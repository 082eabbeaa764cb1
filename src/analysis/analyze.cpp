#include "analysis/analyze.hpp"

#include <algorithm>
#include <array>
#include <format>
#include <ranges>

#include "analysis/cost.hpp"
#include "analysis/device/gpus.hpp"
#include "analysis/device/judge.hpp"
#include "analysis/elsewhere.hpp"
#include "analysis/imported_logs.hpp"
#include "analysis/memory/memory.hpp"
#include "analysis/metrics.hpp"
#include "analysis/models/models.hpp"
#include "analysis/outcome.hpp"
#include "analysis/parts.hpp"
#include "analysis/prediction/foresee.hpp"
#include "analysis/prediction/phases.hpp"
#include "analysis/serving/server.hpp"
#include "analysis/steady.hpp"
#include "analysis/throughput.hpp"
#include "analysis/training/judge.hpp"
#include "analysis/training/progress.hpp"
#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "analysis/verdict.hpp"
#include "base/text.hpp"
#include "events/serving.hpp"

namespace stallwatch {
namespace {

std::vector<RangeReport> measure_ranges(const Totals& whole) {
  const auto milliseconds = [](double ns) { return ns / kMillisecond; };
  std::vector<RangeReport> ranges;
  ranges.reserve(whole.ranges.size());
  for (const RangeTotals& range : whole.ranges) {
    if (is_of_serving(range.domain)) continue;
    const auto quantile = [&](double share) {
      return (range.count == 1 ? Figure(range.total_ns) : range.durations.quantile_ns(share)).transform(milliseconds);
    };
    ranges.push_back({.name = range.name,
                      .domain = range.domain.empty() ? "default" : range.domain,
                      .device = range.device,
                      .is_call = range.is_call != 0,
                      .count = range.count,
                      .total_ms = milliseconds(static_cast<double>(range.total_ns)),
                      .p50_ms = quantile(0.5),
                      .p99_ms = quantile(0.99)});
  }
  std::ranges::stable_sort(ranges, std::greater{}, &RangeReport::total_ms);
  return ranges;
}

Resources measure_resources(const Totals& whole, const PipelineReport& pipeline) {
  const JobTotals& job = whole.job;
  Resources resources{
      .cores = job.cores,
      .quota_cores = job.quota_millicores.transform([](std::int64_t milli) { return ratio(milli, 1000); }),
      .disk_read_mib = job.disk_read_bytes.transform(mib_of_bytes),
      .disk_written_mib = job.disk_written_bytes.transform(mib_of_bytes)};
  for (const StageReport& stage : pipeline.stages)
    resources.cores_used = resources.cores_used.value_or(0) + stage.cpu_share;
  if (job.quota_periods > 0)
    resources.throttled_share = ratio(job.throttled_periods.value_or(0), job.quota_periods.value_or(0));
  return resources;
}

bool has_a_recorder(const Run& run) { return run.start.source == Source::run || run.start.source == Source::watch; }

Quality assess_quality(const Run& run, const Totals& whole) {
  Quality quality{.events = whole.job.events,
                  .dropped_events = whole.job.dropped_events,
                  .unpaired_ranges = whole.job.unpaired_ranges,
                  .damaged_blocks = run.damaged_blocks,
                  .unseen = run.missing};
  if (whole.covered_ns > 0 && has_a_recorder(run)) {
    quality.overhead_pct = 100 * ratio(whole.job.probe_ns + whole.job.recorder_cpu_ns, whole.covered_ns);
    quality.recorder_cpu_s = seconds(whole.job.recorder_cpu_ns);
  }
  if (has_a_recorder(run) && run.ending && run.ending->wall_ns > run.recorded_ns + (kSecond / 4)) {
    quality.unseen.push_back(std::format("the recording ended at {}, and the job at {}",
                                         format_duration(seconds(run.recorded_ns)),
                                         format_duration(seconds(run.ending->wall_ns))));
  }
  if (quality.dropped_events > 0)
    quality.unseen.push_back(std::format("{} events came too fast and were dropped", quality.dropped_events));
  if (whole.job.unpaired_ranges > 0)
    quality.unseen.push_back(
        std::format("{} ranges lack a start or an end, or end before they start", whole.job.unpaired_ranges));
  for (const Note& note : run.notes) {
    if (note.kind == NoteKind::hook) quality.hooks.push_back(note.text);
    if (note.kind == NoteKind::unseen) quality.unseen.push_back(note.text);
  }
  return quality;
}

std::vector<Message> collect_messages(const Run& run) {
  constexpr std::array kLevels{"info", "warning", "error", "warning"};
  std::vector<Message> messages;
  for (const Note& note : run.notes) {
    if (note.kind > NoteKind::unseen) continue;
    messages.push_back(
        {.time_s = seconds(note.time_ns), .level = kLevels[static_cast<std::size_t>(note.kind)], .text = note.text});
  }
  return messages;
}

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

// Danger outranks speed, and only a job with neither is fine.
void put_in_perspective(Report& report, const Run& run, const Totals& whole, const std::optional<Verdict>& hang,
                        std::span<const Totals> steady) {
  const std::string& state = report.run.state;
  Verdict& verdict = report.verdict;
  if (hang) {
    verdict = *hang;
    report.findings = {finding_of(verdict, verdict.to_s - verdict.from_s)};
  } else if (const auto divergence = report.training ? find_divergence(run.intervals, whole) : std::nullopt) {
    verdict = verdict_of(*divergence, "high");
    verdict.to_s = seconds(whole.end_ns);
    report.findings.push_back(*divergence);
    std::ranges::stable_sort(report.findings, std::greater{}, &Finding::lost_s);
  }
  add_memory(report, run, whole, steady);
  const double judged_s = verdict.to_s - verdict.from_s;
  const bool is_of_little = !hang && !report.training && !run.is_excerpt && verdict.stage &&
                            judged_s * 3 < report.run.wall_s - seconds(time_in_imports(whole));
  if (verdict.confidence == "high" && is_of_little) verdict.confidence = "low";
  if (verdict.cause == "out_of_memory") return;
  const bool is_unexplained = verdict.confidence == "low" && std::ranges::any_of(report.gpus, [](const GpuReport& gpu) {
                                return gpu.is_surely_ours && gpu.idle_share > 1 - kSaturated;
                              });
  if (state == "failed" || state == "killed") {
    verdict.summary =
        std::format("The job {}{}. {}", state == "killed" ? "was " : "", report.run.outcome, verdict.summary);
  } else if (verdict.cause != "unknown" && report.findings.empty() && !is_unexplained) {
    const bool could_widen = std::ranges::any_of(
        report.fixes, [](const Prediction& fix) { return fix.is_setting && fix.gain && fix.gain->speedup >= 1.25; });
    verdict.summary += could_widen ? " The job is fine as it is set up, but it could be made wider."
                                   : " The job is fine: no avoidable loss was seen.";
  }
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

}  // namespace stallwatch
