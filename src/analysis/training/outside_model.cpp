// One line of the script, in no phase of training, takes much of each step.
#include <format>

#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Finding> find_work_outside_model(const Loop& loop) {
  constexpr double kWorthFixing = 0.3;
  // Beside a device the host's time may be hidden behind the device's, or be a wait for it.
  if (loop.setting("device") != "cpu") return std::nullopt;
  const RankTotals& rank = loop.typical([](const RankTotals& each) { return warm_share(each, Phase::other); });
  auto line = loop.line_in(rank, Phase::other);
  // A line that only starts a framework stands for all of that framework's chores.
  if (!line || (line->line.inside && !loop.setting("framework").empty())) return std::nullopt;
  if (line->line.place.function == "forward") return std::nullopt;  // called directly, ahead of its first module
  const double share = warm_share(rank, Phase::other) * line->line.share;
  const StageReport* trainer = loop.stage(kTrainer);
  if (share < kWorthFixing || trainer == nullptr) return std::nullopt;
  const bool is_in_most_steps =
      rank.step_durations.quantile_ns(0.5).value_or(0) / kMillisecond > 0.8 * ms_per_step(rank, warm_s(rank));
  return Finding{
      .cause = trainer->time.outside >= share / 2 ? "stage_wait" : "stage_cpu",
      .target = kTrainer,
      .lost_s = share * warm_s(rank),
      .summary = std::format("The loop spends {} of the time outside the model.",
                             format_percent(warm_share(rank, Phase::other))),
      .evidence = std::format("{} went to neither a loader, the model nor the optimizer, {}.",
                              format_duration(warm_s(rank, Phase::other)),
                              is_in_most_steps ? "spread over the steps" : "in a few long pauses"),
      .remedy =
          is_in_most_steps
              ? "Do that less often or more cheaply. If it makes the batches, move it into a DataLoader with workers."
              : "Do that less often, or in the background.",
      .line = std::move(line)};
}

}  // namespace stallwatch
