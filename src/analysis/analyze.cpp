#include "analysis/analyze.hpp"

#include <algorithm>
#include <array>
#include <format>
#include <ranges>

#include "analysis/elsewhere.hpp"
#include "analysis/outcome.hpp"
#include "analysis/steady.hpp"
#include "analysis/throughput.hpp"
#include "analysis/units.hpp"
#include "analysis/verdict.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

std::vector<RangeReport> measure_ranges(const Totals& whole) {
  const auto milliseconds = [](double ns) { return ns / kMillisecond; };
  std::vector<RangeReport> ranges;
  ranges.reserve(whole.ranges.size());
  for (const RangeTotals& range : whole.ranges) {
    ranges.push_back({.name = range.name,
                      .is_call = range.is_call != 0,
                      .count = range.count,
                      .total_ms = milliseconds(static_cast<double>(range.total_ns)),
                      .p50_ms = range.durations.quantile_ns(0.5).transform(milliseconds),
                      .p99_ms = range.durations.quantile_ns(0.99).transform(milliseconds)});
  }
  std::ranges::stable_sort(ranges, std::greater{}, &RangeReport::total_ms);
  return ranges;
}

Resources measure_resources(const Totals& whole, const Pipeline& pipeline) {
  const auto mebibytes = [](std::int64_t bytes) { return ratio(bytes, 1 << 20); };
  const JobTotals& job = whole.job;
  Resources resources{
      .cores = job.cores,
      .quota_cores = job.quota_millicores.transform([](std::int64_t milli) { return ratio(milli, 1000); }),
      .disk_read_mib = job.disk_read_bytes.transform(mebibytes),
      .disk_written_mib = job.disk_written_bytes.transform(mebibytes),
      .peak_rss_mib = job.peak_rss_bytes.transform(mebibytes),
      .memory_limit_mib = job.memory_limit_bytes.transform(mebibytes)};
  for (const StageReport& stage : pipeline.stages)
    resources.cores_used = resources.cores_used.value_or(0) + stage.cpu_share;
  if (job.quota_periods > 0)
    resources.throttled_share = ratio(job.throttled_periods.value_or(0), job.quota_periods.value_or(0));
  return resources;
}

Quality assess_quality(const Run& run, const Totals& whole) {
  Quality quality{.events = whole.job.events,
                  .dropped_events = whole.job.dropped_events,
                  .damaged_blocks = run.damaged_blocks,
                  .unseen = run.missing};
  if (whole.covered_ns > 0) {
    quality.overhead_pct = 100 * ratio(whole.job.probe_ns + whole.job.recorder_cpu_ns, whole.covered_ns);
    quality.recorder_cpu_s = seconds(whole.job.recorder_cpu_ns);
  }
  if (run.ending && run.ending->wall_ns > run.recorded_ns + (kSecond / 4)) {
    quality.unseen.push_back(std::format("the recording ended at {}, and the job at {}",
                                         format_duration(seconds(run.recorded_ns)),
                                         format_duration(seconds(run.ending->wall_ns))));
  }
  if (quality.dropped_events > 0)
    quality.unseen.push_back(std::format("{} events came too fast and were dropped", quality.dropped_events));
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

// A hang or a death outranks speed, and only a job with neither is fine.
void put_in_perspective(Report& report, const Run& run) {
  const std::string& state = report.run.state;
  Verdict& verdict = report.verdict;
  if (const auto hang = state != "finished" ? find_hang(run.intervals) : std::nullopt) {
    verdict = *hang;
    report.findings = {{.cause = verdict.cause,
                        .target = verdict.target.value_or(""),
                        .lost_s = verdict.to_s - verdict.from_s,
                        .evidence = verdict.evidence,
                        .remedy = verdict.remedy}};
  }
  const double judged_s = verdict.to_s - verdict.from_s;
  if (verdict.confidence == "high" && verdict.cause != "hang" && !run.is_excerpt && judged_s * 3 < report.run.wall_s)
    verdict.confidence = "low";
  if (state == "failed" || state == "killed") {
    verdict.summary =
        std::format("The job {}{}. {}", state == "killed" ? "was " : "", report.run.outcome, verdict.summary);
  } else if (verdict.cause != "unknown" && report.findings.empty()) {
    verdict.summary += " The job is fine: no avoidable loss was seen.";
  }
}

Cost price(Report& report, double usd_per_hour, double wall_s) {
  const double usd_per_second = usd_per_hour / 3600;
  Cost cost{.usd_per_hour = usd_per_hour, .spent_usd = wall_s * usd_per_second};
  if (report.verdict.cause != "unknown") cost.wasted_usd = 0;
  for (Finding& finding : report.findings) {
    finding.lost_usd = finding.lost_s * usd_per_second;
    cost.wasted_usd = std::max(cost.wasted_usd, finding.lost_usd);
  }
  return cost;
}

}  // namespace

Report analyze(const Run& run) {
  const Totals whole = sum_of(run.intervals);
  const auto steady_intervals = steady_part(run.intervals);
  const Totals steady = sum_of(steady_intervals);
  const Pipeline pipeline = measure_pipeline(whole, steady);
  auto [verdict, findings] = judge(steady, pipeline);
  Report report{.run = describe_run(run),
                .throughput = measure_throughput(whole, steady, pipeline),
                .verdict = std::move(verdict),
                .findings = std::move(findings),
                .stages = pipeline.stages,
                .channels = pipeline.channels,
                .ranges = measure_ranges(whole),
                .metrics = whole.metrics,
                .resources = measure_resources(whole, pipeline),
                .quality = assess_quality(run, whole),
                .messages = collect_messages(run),
                .last_events = describe_last_events(run, pipeline.channels)};
  report.verdict.elsewhere = describe_unjudged(run.intervals, steady_intervals);
  put_in_perspective(report, run);
  if (run.start.usd_per_hour) {
    report.cost =
        price(report, *run.start.usd_per_hour, run.is_excerpt ? seconds(whole.covered_ns) : report.run.wall_s);
  }
  return report;
}

}  // namespace stallwatch
