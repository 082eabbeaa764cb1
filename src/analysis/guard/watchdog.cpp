#include "analysis/guard/watchdog.hpp"

#include <algorithm>
#include <format>
#include <utility>

#include "analysis/facts/metrics.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

// The hooks name a second optimizer's loss "auto/loss_2", and the mean of a whole tensor "auto/loss_elements".
bool is_a_training_loss(const std::string& name) {
  return name.starts_with(kAutomaticLoss) || usual_name(name) == "loss";
}

}  // namespace

std::optional<RuleState> Watchdog::read_loss(const Observation& now) {
  constexpr double kBadLosses = 3;  // Mixed precision recovers from one or two bad losses.
  has_signal_ = has_signal_ || std::ranges::any_of(now.interval.metrics, is_a_training_loss, &MetricTotals::name);
  if (!has_signal_) return std::nullopt;
  std::int64_t most = 0;
  for (const auto& [metric, in_a_row] : now.progress.not_finite()) {
    if (is_a_training_loss(metric.second)) most = std::max(most, in_a_row);
  }
  return RuleState{.level = static_cast<double>(most) / kBadLosses, .fault = "the loss is not finite"};
}

std::optional<RuleState> Watchdog::read_idle_gpu(const Totals& interval) {
  constexpr double kIdlePct = 5;
  std::optional<double> busiest;
  for (const GpuTotals& gpu : interval.gpus) busiest = std::max(busiest, mean_of(gpu.utilization_pct));
  has_signal_ = has_signal_ || busiest;
  if (!has_signal_) return std::nullopt;
  if (busiest) is_gpu_idle_ = *busiest < kIdlePct;
  gpu_idle_ns_ = is_gpu_idle_ ? gpu_idle_ns_ + awake_time(interval) : 0;
  // Only an actual reading fires the rule, because an unresponsive driver says nothing about the job.
  return RuleState{.level = std::min(ratio(gpu_idle_ns_, rule_.timeout), busiest ? 1.0 : 0.99),
                   .fault = "the GPU has been idle for " + format_duration(seconds(gpu_idle_ns_))};
}

std::string Watchdog::describe_missing_signal() const {
  if (rule_.kind == Rule::Kind::nan) return "no loss has been seen. Report one with stallwatch.log(loss=...)";
  return rule_.kind == Rule::Kind::hang ? "no step, item or span has been seen. Report progress with stallwatch.step()"
                                        : "the job has no GPU whose utilization can be read";
}

std::vector<Alarm> Watchdog::check_with_nested_run(const Observation& now) {
  if (rule_.kind != Rule::Kind::hang) return check(now);
  hang_.reset();
  if (now.has_progress() || std::exchange(has_reported_nested_run_, true)) return {};
  return {{.text = rule_.words + " cannot see into the nested `stallwatch run`. Give that run the rule too"}};
}

std::vector<Alarm> Watchdog::check(const Observation& now) {
  constexpr Nanos kLongestSilence = 30 * kSecond;
  const auto state = rule_.kind == Rule::Kind::hang  ? hang_.read(now)
                     : rule_.kind == Rule::Kind::nan ? read_loss(now)
                                                     : read_idle_gpu(now.interval);
  std::vector<Alarm> alarms;
  if (!state) {
    const Nanos due = rule_.timeout > 0 ? std::min(rule_.timeout, kLongestSilence) : kLongestSilence;
    if (now.interval.end_ns >= due && !std::exchange(has_reported_missing_signal_, true))
      alarms.push_back({.text = std::format("{} is not active yet: {}", rule_.words, describe_missing_signal())});
    return alarms;
  }
  if (state->level < 0.5) has_warned_ = has_alerted_ = has_stopped_ = false;
  const bool may_stop = rule_.stops && state->doubt.empty();
  if (state->level >= 0.5 && may_stop && !std::exchange(has_warned_, true))
    alarms.push_back({.text = std::format("{}; if this continues, {} will stop the job", state->fault, rule_.words)});
  if (state->level < 1) return alarms;
  const std::string text = std::format("{} ({})", state->fault, rule_.words);
  if (may_stop) {
    if (!std::exchange(has_stopped_, true)) alarms.push_back({.kind = Alarm::Kind::stop, .text = text});
  } else if (!std::exchange(has_alerted_, true)) {
    const std::string_view outcome = state->doubt.empty() ? ""
                                     : rule_.stops        ? "; the job is not stopped, because "
                                                          : "; ";
    alarms.push_back({.kind = Alarm::Kind::alert, .text = std::format("{}{}{}", text, outcome, state->doubt)});
  }
  return alarms;
}

}  // namespace stallwatch
