#include "analysis/imported_logs.hpp"

#include <algorithm>
#include <format>

#include "analysis/device/view.hpp"
#include "analysis/training/progress.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Training> measure_logged_steps(const Run& run, const RunSummary& facts, const Totals& whole) {
  auto training = measure_plain_steps(run, facts, whole);
  // That the import has ended does not say that the job has.
  if (training && !run.live && training->total_steps > training->steps) training->eta_s.reset();
  return training;
}

void judge_logs(Report& report, const Totals& whole) {
  report.throughput.reset();
  if (report.training && !whole.ranks.empty()) {
    const RankTotals& rank = whole.ranks.front();
    report.throughput = {.unit = step_unit(report.run), .count = rank.steps};
    if (rank.warm_steps > 0) report.throughput->per_s = ratio(rank.warm_steps, warm_s(rank));
  }
  for (GpuReport& gpu : report.gpus) {
    if (gpu.uuid.value_or("").starts_with(kNamelessGpu)) gpu.uuid.reset();
    gpu.span_ms.reset();  // its samples count alike, however far apart
  }
  const Figure busy =
      report.gpus.empty() ? Figure() : std::ranges::max(report.gpus, {}, &GpuReport::busy_share).busy_share;
  if (busy >= kSaturated) {
    report.verdict = {
        .cause = "device",
        .target = "gpu",
        .summary = std::format("The GPU sets the pace: it is busy {} of the time.", format_percent(*busy)),
        .confidence = "low",
        .evidence = "That is nvidia-smi's figure: some kernel ran, however little of the GPU it used."};
    return;
  }
  report.verdict = {.summary =
                        (busy ? std::format("No verdict: the GPU is busy only {} of the time, and logs do not say why.",
                                            format_percent(*busy))
                              : "No verdict: logs do not say what holds a job back.") +
                        " `stallwatch run` would."};
}

}  // namespace stallwatch
