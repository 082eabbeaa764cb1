// The training loss has ended up not finite, or far above where it began.
#include <cmath>

#include "analysis/facts/metrics.hpp"
#include "analysis/rules/rules.hpp"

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

  return Finding{.cause = Cause::divergence,
                 .target = loss.rank > 0 ? rank_name(loss.rank) : kTrainer,
                 .lost_s = seconds(end - sound_until),
                 .evidence = loss,
                 .stretch = Seconds{.to = seconds(intervals.back().end_ns)}};
}

}  // namespace

Findings find_divergence(const Facts& facts) {
  if (!facts.measured.training) return {};
  const auto& metrics = facts.whole.metrics;
  const bool has_automatic = std::ranges::contains(metrics, kAutomaticLoss, &MetricTotals::name);
  for (const MetricTotals& metric : metrics) {
    if (has_automatic ? metric.name != kAutomaticLoss : usual_name(metric.name) != "loss") continue;
    if (const auto finding = judge_loss(facts.run.intervals, metric)) return {*finding};
  }
  return {};
}

}  // namespace stallwatch
