#include "analysis/perspective.hpp"

#include <algorithm>
#include <csignal>
#include <format>
#include "analysis/device/view.hpp"
#include "analysis/elsewhere.hpp"
#include "analysis/memory/memory.hpp"
#include "analysis/metrics.hpp"
#include "analysis/parts.hpp"
#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "analysis/verdict.hpp"

namespace stallwatch {

bool has_died(const Report& report) {
  const RunSummary& run = report.run;
  const bool is_shut_down = report.server && !report.training && (run.signal == SIGTERM || run.signal == SIGINT);
  return (run.state == "failed" || run.state == "killed") && !is_shut_down;
}

void put_in_perspective(Report& report, const Run& run, const Totals& whole, const std::optional<Verdict>& hang,
                        Intervals steady) {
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
  // Outside training's timed phases, only a replay finds what could be avoided.
  const bool is_unchecked = report.replay && report.replay->casts_doubt && whole.ranks.empty();
  if (has_died(report)) {
    verdict.summary =
        std::format("The job {}{}. {}", state == "killed" ? "was " : "", report.run.outcome, verdict.summary);
  } else if (verdict.cause != "unknown" && report.findings.empty() && !is_unexplained && !is_unchecked) {
    const bool could_widen = std::ranges::any_of(
        report.fixes, [](const Prediction& fix) { return fix.is_setting && fix.gain && fix.gain->speedup >= 1.15; });
    verdict.summary += could_widen ? " The job is fine as it is set up, but it could be made wider."
                                   : " The job is fine: no avoidable loss was seen.";
  }
}

}  // namespace stallwatch
