#include "analysis/vigil.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>
#include <utility>

#include "analysis/metrics.hpp"
#include "analysis/training/loop.hpp"
#include "analysis/units.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr const char* kStopFlag = "--stop-if ";
constexpr double kBadLosses = 3;  // mixed precision recovers from one or two

bool is_pausing(const RankTotals& rank, std::optional<std::int64_t> total_steps) {
  const Phase phase = reported_as(rank.phase);
  const bool is_past_last_step =
      rank.position >= total_steps.value_or(rank.total_steps > 0 ? rank.total_steps : INT64_MAX);
  return phase == Phase::startup || phase == Phase::evaluation || phase == Phase::checkpoint ||
         rank.phase == Phase::recompile || is_past_last_step;
}

// A longer interval means that the recorder was suspended too, which is no fault of the job's.
Nanos awake_time(const Totals& interval) { return std::min(interval.covered_ns, kSecond); }

bool computes(const Totals& interval) {
  Nanos cpu_ns = 0;
  for (const StageTotals& stage : interval.stages) cpu_ns += stage.cpu_ns + stage.helper_cpu_ns;
  return ratio(cpu_ns, interval.covered_ns) > 0.1;
}

}  // namespace

// In training only the loop counts, since a logger's or a loader's threads go on around one that is stuck.
bool has_progress(const Totals& interval) {
  const auto counts = [&](const std::string& name) {
    if (!interval.ranks.empty()) return name == kTrainer;
    const StageTotals* stage = find_stage(interval, name);
    return stage == nullptr || stage->background == 0 || stage->on_channel != 0;
  };
  using std::ranges::any_of;
  return interval.job.steps > 0 ||
         any_of(interval.ranks, [](const RankTotals& rank) { return rank.steps + rank.skipped_steps > 0; }) ||
         any_of(interval.loops, [](const LoopTotals& loop) { return loop.laps > 0; }) ||
         any_of(interval.links,
                [&](const LinkTotals& link) { return link.puts + link.gets > 0 && counts(link.stage); }) ||
         any_of(interval.ranges, [&](const RangeTotals& range) { return range.count > 0 && counts(range.stage); }) ||
         any_of(interval.stages,
                [&](const StageTotals& stage) { return stage.task_items > 0 && counts(stage.name); }) ||
         (!interval.metrics.empty() &&
          !any_of(interval.ranks, [](const RankTotals& rank) { return rank.began_ns.has_value(); }));
}

Rule parse_rule(const std::string& text, bool stops) {
  const std::size_t equals = text.find('=');
  std::string name = lowercase(trim(text.substr(0, equals)));
  std::ranges::replace(name, '_', '-');
  const std::string flag = stops ? kStopFlag : "--alert-if ";
  if (name == "nan" && equals == std::string::npos)
    return {.kind = Rule::Kind::nan, .stops = stops, .words = flag + name};
  if ((name != "hang" && name != "idle-gpu") || equals == std::string::npos)
    throw bad_input(std::format("{}takes hang=DURATION, nan or idle-gpu=DURATION, not '{}'", flag, text));
  const std::string duration(trim(text.substr(equals + 1)));
  const Nanos patience = parse_duration(duration);
  if (patience < kSecond) throw bad_input(std::format("{}{} takes a second or more, not '{}'", flag, name, duration));
  return {.kind = name == "hang" ? Rule::Kind::hang : Rule::Kind::idle_gpu,
          .patience = patience,
          .stops = stops,
          .words = std::format("{}{}={}", flag, name, duration)};
}

bool was_stopped_by_a_rule(const Run& run) { return run.ending && run.ending->stop_reason.contains(kStopFlag); }

// A pool that has drained, or a bar that has filled, says nothing of the code that comes after it.
bool Vigil::has_left_its_work_behind(const Totals& interval) {
  bool has_a_task = false;
  for (const StageTotals& stage : interval.stages) {
    if (stage.task_items > 0) pools_.insert(stage.name);
    has_a_task = has_a_task || (pools_.contains(stage.name) && 2 * stage.waited(WaitReason::get) < stage.alive_ns);
  }
  if (std::ranges::any_of(interval.loops, [](const LoopTotals& loop) { return loop.laps > 0; })) {
    has_ended_a_bar_ = std::ranges::all_of(
        interval.loops, [](const LoopTotals& loop) { return loop.planned > 0 && loop.position >= loop.planned; });
  }
  return !has_a_task && (has_ended_a_bar_ || !pools_.empty());
}

std::optional<double> Vigil::weigh_hang(const Totals& interval, std::int64_t moved_bytes) {
  constexpr double kTransferBytesPerSecond = 100e3;
  constexpr Nanos kLongerInAPause = 10;
  const bool pauses =
      interval.ranks.empty()
          ? has_left_its_work_behind(interval)
          : std::ranges::any_of(interval.ranks, [&](const RankTotals& rank) { return is_pausing(rank, total_steps_); });
  const bool progresses = has_progress(interval);
  const bool transfers = static_cast<double>(moved_bytes) > kTransferBytesPerSecond * seconds(interval.covered_ns);
  const bool has_turned = std::exchange(was_pausing_, pauses) != pauses;
  has_signal_ = has_signal_ || progresses || !interval.ranks.empty();
  const bool moves = progresses || transfers || has_turned || (pauses && computes(interval));
  still_ns_ = moves || !has_signal_ ? 0 : still_ns_ + awake_time(interval);
  if (!has_signal_) return std::nullopt;
  return ratio(still_ns_ / (pauses ? kLongerInAPause : 1), rule_.patience);
}

std::optional<double> Vigil::weigh_loss(const Totals& interval) {
  for (const MetricTotals& metric : interval.metrics) {
    if (metric.name != kAutomaticLoss && usual_name(metric.name) != "loss") continue;
    std::int64_t& in_a_row = bad_losses_[{metric.name, metric.rank}];
    if (std::isfinite(metric.last)) {
      in_a_row = 0;
    } else if (metric.last_finite_step) {
      in_a_row = std::clamp<std::int64_t>(metric.last_step - *metric.last_finite_step, 1,
                                          std::max<std::int64_t>(metric.nonfinite, 1));
    } else {
      in_a_row += metric.nonfinite;
    }
  }
  if (bad_losses_.empty()) return std::nullopt;
  return static_cast<double>(std::ranges::max(bad_losses_ | std::views::values)) / kBadLosses;
}

std::optional<double> Vigil::weigh_idle_gpu(const Totals& interval) {
  constexpr double kIdlePct = 5;
  std::optional<double> busiest;
  for (const GpuTotals& gpu : interval.gpus) busiest = std::max(busiest, mean_of(gpu.utilization_pct));
  has_signal_ = has_signal_ || busiest;
  if (!has_signal_) return std::nullopt;
  if (busiest) is_gpu_idle_ = *busiest < kIdlePct;
  still_ns_ = is_gpu_idle_ ? still_ns_ + awake_time(interval) : 0;
  // Only a reading trips it: a driver that has stopped answering says nothing of the job.
  return std::min(ratio(still_ns_, rule_.patience), busiest ? 1.0 : 0.99);
}

std::string Vigil::describe_fault() const {
  if (rule_.kind == Rule::Kind::nan) return "the loss is not finite";
  return (rule_.kind == Rule::Kind::hang ? "no progress for " : "the GPU has idled for ") +
         format_duration(seconds(still_ns_));
}

std::string Vigil::describe_lack() const {
  if (rule_.kind == Rule::Kind::nan) return "no loss has been seen; stallwatch.log(loss=...) gives one";
  return rule_.kind == Rule::Kind::hang ? "no step, item or span has been seen; stallwatch.step() gives one"
                                        : "the job has no GPU whose use can be read";
}

std::vector<Alarm> Vigil::see_beside_inner_run(const Totals& interval) {
  if (rule_.kind != Rule::Kind::hang) return see(interval, 0);
  still_ns_ = 0;
  if (has_progress(interval) || std::exchange(has_told_of_inner_run_, true)) return {};
  return {{.text = rule_.words + " cannot see into the `stallwatch run` inside this one; give that run the rule too"}};
}

std::vector<Alarm> Vigil::see(const Totals& interval, std::int64_t moved_bytes) {
  constexpr Nanos kLongestSilence = 30 * kSecond;
  const auto weight = rule_.kind == Rule::Kind::hang  ? weigh_hang(interval, moved_bytes)
                      : rule_.kind == Rule::Kind::nan ? weigh_loss(interval)
                                                      : weigh_idle_gpu(interval);
  std::vector<Alarm> alarms;
  if (!weight) {
    const Nanos due = rule_.patience > 0 ? std::min(rule_.patience, kLongestSilence) : kLongestSilence;
    if (interval.end_ns >= due && !std::exchange(has_told_of_lack_, true))
      alarms.push_back({.text = std::format("{} has nothing to go by yet: {}", rule_.words, describe_lack())});
    return alarms;
  }
  if (*weight == 0) has_warned_ = has_tripped_ = false;
  if (*weight >= 0.5 && rule_.stops && !std::exchange(has_warned_, true))
    alarms.push_back({.text = std::format("{}; if that goes on, {} ends the job", describe_fault(), rule_.words)});
  if (*weight >= 1 && !std::exchange(has_tripped_, true)) {
    alarms.push_back({.kind = rule_.stops ? Alarm::Kind::stop : Alarm::Kind::alert,
                      .text = std::format("{} ({})", describe_fault(), rule_.words)});
  }
  return alarms;
}

}  // namespace stallwatch
