// The training loss has ended up not finite or far above where it began, or other metrics show a NaN that it hides.
#include <cmath>

#include "analysis/facts/metrics.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

constexpr double kFarAbove = 10;
// A gradient scaler overflows on purpose now and then, and for a few dozen steps while it finds its first scale.
constexpr std::int64_t kLongestOverflowSteps = 50;
constexpr std::int64_t kFewestBadPoints = 3;

// This is what the intervals add to a metric's totals.
struct MetricHistory {
  Nanos bad_ns = 0;  // The metric has been bad for this long.
  double latest_min = 0;
  std::int64_t steps_between_points = 1;
  std::int64_t bad_steps = 0;  // It has not been finite for this many steps, and for the next many points.
  std::int64_t bad_points = 0;
};

// Policy losses begin at almost 0.
double scale_of(const MetricTotals& metric) { return std::max(metric.first, 0.1); }

MetricHistory trace_metric(Intervals intervals, const MetricTotals& metric) {
  MetricHistory history;
  const bool is_finite = std::isfinite(metric.last);
  const MetricTotals* first = nullptr;
  Nanos good_until = 0;
  for (const Totals& interval : intervals) {
    const auto row = std::ranges::lower_bound(interval.metrics, metric.key(), {}, &MetricTotals::key);
    if (row == interval.metrics.end() || row->key() != metric.key()) continue;
    if (first == nullptr) {
      first = &*row;
      good_until = interval.begin_ns;
    }
    if (is_finite ? row->last <= kFarAbove * scale_of(metric) : std::isfinite(row->last)) good_until = interval.end_ns;
    history.latest_min = row->count >= 3 ? row->min : std::min(history.latest_min, row->min);
    history.bad_ns = interval.end_ns - good_until;
  }
  // A resumed run does not start at step 0, so the spacing is measured from the first interval where possible.
  const MetricTotals start = first != nullptr && first->count < metric.count ? *first : MetricTotals{};
  history.steps_between_points =
      std::max<std::int64_t>(std::llround(ratio(metric.last_step - start.last_step, metric.count - start.count)), 1);
  if (is_finite) return history;
  history.bad_steps = metric.last_finite_step ? metric.last_step - *metric.last_finite_step
                                              : metric.count * history.steps_between_points;
  history.bad_points = std::clamp<std::int64_t>(history.bad_steps / history.steps_between_points, 1,
                                                std::max<std::int64_t>(metric.nonfinite, 1));
  return history;
}

bool has_blown_up(const MetricTotals& loss, const MetricHistory& history) {
  // A loss that changes sign has no scale to be far above.
  return loss.min > 0 && (history.latest_min > kFarAbove * scale_of(loss) || loss.last > 1000 * scale_of(loss));
}

Findings as_divergence(const Facts& facts, MetricTotals metric, const std::string& name, bool is_loss_zero = false) {
  const MetricHistory history = trace_metric(facts.run.intervals, metric);
  metric.name = name;
  Divergence evidence{.metric = metric, .is_loss_logged_as_zero = is_loss_zero};
  if (!std::isfinite(metric.last) && metric.last_finite_step) {
    const bool is_regular = history.bad_steps > 0 && history.bad_steps % history.steps_between_points == 0;
    evidence.since_step = *metric.last_finite_step + (is_regular ? history.steps_between_points : 1);
  }
  return {{.cause = Cause::divergence,
           .target = metric.rank > 0 ? rank_name(metric.rank) : kTrainer,
           .lost_s = seconds(history.bad_ns),
           .evidence = std::move(evidence),
           .stretch = Seconds{.to = seconds(facts.run.intervals.back().end_ns)}}};
}

}  // namespace

Findings find_divergence(const Facts& facts) {
  if (!facts.measured.training) return {};
  const auto& metrics = facts.whole.metrics;
  const auto named = name_metrics(metrics);
  const auto find = [&](const char* name) { return named.contains(name) ? named.at(name) : nullptr; };
  const auto history_of = [&](const MetricTotals& metric) { return trace_metric(facts.run.intervals, metric); };
  const MetricTotals* loss = find("loss");
  for (const MetricTotals& metric : metrics) {
    if (loss == nullptr) {
      // With no total, any term will do. One term may be NaN for a batch that has nothing for it, but not for long.
      if (is_a_loss_term(metric.name) && history_of(metric).bad_points >= 2)
        return as_divergence(facts, metric, metric.name);
    } else if (metric.name == loss->name || (loss->name != kAutomaticLoss && usual_name(metric.name) == "loss")) {
      if (!std::isfinite(metric.last) || has_blown_up(metric, history_of(metric)))
        return as_divergence(facts, metric, "loss");
    }
  }
  // Hugging Face's Trainer leaves NaN out of the loss that it logs, which then reads 0.
  const bool is_loss_zero = loss != nullptr && loss->last == 0;
  if (const MetricTotals* norm = find("grad_norm"); norm != nullptr && !std::isfinite(norm->last)) {
    const MetricHistory history = history_of(*norm);
    const bool has_lasted = history.bad_steps >= kLongestOverflowSteps && history.bad_points >= kFewestBadPoints;
    if (has_lasted || (is_loss_zero && loss->max > 0)) return as_divergence(facts, *norm, "grad_norm", is_loss_zero);
  }
  const MetricTotals* evaluation = find("eval_loss");
  if (is_loss_zero && evaluation != nullptr && !std::isfinite(evaluation->last))
    return as_divergence(facts, *evaluation, "eval_loss", true);
  return {};
}

}  // namespace stallwatch
