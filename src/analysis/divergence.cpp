#include <algorithm>
#include <cmath>
#include <format>

#include "analysis/metrics.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"
#include "events/phase.hpp"

namespace stallwatch {
namespace {

constexpr double kFarAbove = 10;

std::optional<Finding> judge_loss(std::span<const Totals> intervals, const MetricTotals& loss) {
  // Policy losses begin at almost 0.
  const double scale = std::max(loss.first, 0.1);
  Nanos sound_until = 0;
  Nanos end = 0;
  double latest_min = 0;
  const bool is_finite = std::isfinite(loss.last);
  for (const Totals& interval : intervals) {
    const auto row = std::ranges::lower_bound(interval.metrics, loss.key(), {}, &MetricTotals::key);
    if (row == interval.metrics.end() || row->key() != loss.key()) continue;
    if (sound_until == 0) sound_until = interval.begin_ns;
    if (is_finite ? row->last <= kFarAbove * scale : std::isfinite(row->last)) sound_until = interval.end_ns;
    latest_min = row->count >= 3 ? row->min : std::min(latest_min, row->min);
    end = interval.end_ns;
  }
  // One that changes sign has no scale to be far above.
  const bool has_blown_up = loss.min > 0 && (latest_min > kFarAbove * scale || loss.last > 1000 * scale);
  if (is_finite && !has_blown_up) return std::nullopt;

  Finding finding{.cause = "divergence",
                  .target = loss.rank > 0 ? std::format("rank {}", loss.rank) : kTrainer,
                  .lost_s = seconds(end - sound_until),
                  .remedy =
                      "Stop the run. Resume from before that with a lower lr, warm-up or gradient clipping, or "
                      "bf16 in place of fp16, and check the data there."};
  if (is_finite) {
    finding.summary = std::format("Training has diverged: the loss rose from {:.3g} to {:.3g}.", loss.first, loss.last);
    finding.evidence =
        std::format("It was {:.3g} at its lowest, and is {:.3g} at step {}.", loss.min, loss.last, loss.last_step);
    return finding;
  }
  const char* word = std::isnan(loss.last) ? "NaN" : "infinite";
  finding.summary =
      loss.last_finite_step
          ? std::format("Training has diverged: the loss has been {} since step {}.", word, *loss.last_finite_step + 1)
          : std::format("Training has diverged: the loss has been {} from the start.", word);
  finding.evidence =
      std::format("{} of its {} values are not finite, up to step {}.", loss.nonfinite, loss.count, loss.last_step);
  return finding;
}

}  // namespace

std::optional<Finding> find_divergence(std::span<const Totals> intervals, const Totals& whole) {
  const bool has_automatic = std::ranges::contains(whole.metrics, kAutomaticLoss, &MetricTotals::name);
  for (const MetricTotals& metric : whole.metrics) {
    if (has_automatic ? metric.name != kAutomaticLoss : usual_name(metric.name) != "loss") continue;
    if (auto finding = judge_loss(intervals, metric)) return finding;
  }
  return std::nullopt;
}

}  // namespace stallwatch
