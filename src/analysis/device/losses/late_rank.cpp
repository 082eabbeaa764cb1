// The other ranks' GPUs wait for this one.
#include <algorithm>
#include <format>

#include "analysis/device/losses/losses.hpp"

namespace stallwatch {

std::optional<Finding> find_late_rank(const DeviceCase& seen) {
  std::vector<double> waits;
  waits.reserve(seen.view.others.size());
  for (const DeviceShares& other : seen.view.others)
    waits.push_back(other.exposed_communication + other.idle_for(Idle::exchange));
  if (waits.empty() || (seen.records.loop != nullptr && !seen.records.loop->ranks_are_alike())) return std::nullopt;
  std::ranges::sort(waits);
  const double own = seen.view.shares.exposed_communication + seen.idle(Idle::exchange);
  const double others = waits[waits.size() / 2];
  if (others - own < 0.2) return std::nullopt;
  const bool is_idle = 1 - seen.view.shares.busy >= (others - own) / 2;
  const bool lacks_input = 2 * seen.idle(Idle::input) > 1 - seen.view.shares.busy;
  return Finding{.cause = "slow_rank",
                 .target = std::format("rank {}", seen.view.rank),
                 .lost_s = (others - own) * seen.view.length_s,
                 .summary = std::format("Rank {} holds the other ranks back: {}.", seen.view.rank,
                                        !is_idle      ? "its GPU computes for longer"
                                        : lacks_input ? "it waits for input"
                                                      : "its GPU waits for its host"),
                 .evidence = std::format("The others' GPUs wait in collectives for {} of the time, and its own for {}.",
                                         format_percent(others), format_percent(own)),
                 .remedy = is_idle ? "Check that rank's data, disk and cores, and what it alone does, such as logging."
                                   : "Even out the work (batch by length), and check that GPU's clock."};
}

}  // namespace stallwatch
