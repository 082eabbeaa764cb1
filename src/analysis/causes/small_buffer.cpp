// A channel is too small for its bursts, so its two ends wait for each other in turn. Only a replay can show that.
#include <format>

#include "analysis/causes/causes.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Diagnosis> diagnose_small_buffer(const Limit& limit) {
  const auto channel = std::ranges::find(limit.pipeline.channels, limit.proof.target, &ChannelReport::name);
  if (limit.proof.cause != "small_buffer" || channel == limit.pipeline.channels.end()) return std::nullopt;
  double blocked = 0;
  double starved = 0;
  for (const StageReport& stage : limit.pipeline.stages) {
    if (std::ranges::contains(channel->producers, stage.name)) blocked = std::max(blocked, stage.time.blocked);
    if (std::ranges::contains(channel->consumers, stage.name)) starved = std::max(starved, stage.time.starved);
  }
  return Diagnosis{.cause = "small_buffer",
                   .target = channel->name,
                   .summary = std::format("A small channel holds the job back: {} has room for {}.", channel->name,
                                          format_count(channel->capacity.value_or(0), "item")),
                   .evidence = std::format("{} waited for room for {} of the time, and yet {} waited for input for {}.",
                                           join(channel->producers, " and "), format_percent(blocked),
                                           join(channel->consumers, " and "), format_percent(starved)),
                   .remedy = std::format("Set {}.", limit.proof.remedy)};
}

}  // namespace stallwatch
