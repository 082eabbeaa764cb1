// The GPU idles after the host has waited for it.
#include <algorithm>
#include <format>

#include "analysis/device/losses/losses.hpp"
#include "analysis/units.hpp"

namespace stallwatch {

std::optional<Finding> find_sync(const DeviceCase& seen) {
  if (seen.idle(Idle::sync) < 0.1) return std::nullopt;
  Finding finding = seen.finding("device_sync", seen.idle(Idle::sync), "idles after the host has waited for it");
  finding.evidence = "The host blocks until the GPU has caught up, and only then prepares its next work.";
  const auto& ranges = seen.records.whole.ranges;
  const auto longest = std::ranges::max_element(
      ranges, {}, [](const RangeTotals& range) { return range.domain == kDeviceWaits ? range.total_ns : 0; });
  if (longest != ranges.end() && longest->domain == kDeviceWaits) {
    finding.evidence += std::format(" It waits longest at {}: {} each time.", longest->name,
                                    format_milliseconds(ratio(longest->total_ns, longest->count) / kMillisecond));
  }
  finding.remedy =
      "Read values such as loss.item() every few dozen steps, and copy with non_blocking=True from pinned memory.";
  return finding;
}

}  // namespace stallwatch
