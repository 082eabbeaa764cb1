// The GPU exchanges with other ranks, and computes nothing meanwhile.
#include <algorithm>
#include <format>

#include "analysis/device/losses/losses.hpp"
#include "analysis/units.hpp"

namespace stallwatch {

// That of the rank which comes last, and so waits for no other.
std::optional<Finding> find_exposed_communication(const DeviceCase& seen) {
  double share = seen.view.shares.exposed_communication;
  for (const DeviceShares& other : seen.view.others) share = std::min(share, other.exposed_communication);
  if (share < 0.15) return std::nullopt;
  Finding finding = seen.finding("communication", share, "does nothing but exchange with other ranks");
  const DeviceTotals& device = *seen.view.timed;
  finding.evidence = device.timing == Timing::trace
                         ? std::format("Collectives run for {} of the time, and computing hides {} of that.",
                                       format_percent(ratio(device.communication_ns, device.span_ns)),
                                       format_percent(ratio(device.overlap_ns, device.communication_ns)))
                         : "Its stream waits that long for collectives to finish.";
  const bool lacks_ranks =
      seen.records.loop != nullptr && seen.records.loop->first().ranks > std::ssize(seen.view.others) + 1;
  if (lacks_ranks) finding.evidence += " That includes any wait for a slower rank that was not recorded.";
  finding.remedy =
      "Exchange less for each sample: use larger batches, accumulate gradients under no_sync(), or compress them.";
  return finding;
}

}  // namespace stallwatch
