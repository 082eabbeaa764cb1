#include "analysis/device/losses/losses.hpp"

#include "analysis/device/rules.hpp"

namespace stallwatch {

std::vector<Finding> find_device_losses(const DeviceView& view, const DeviceRecords& records) {
  const DeviceCase seen{view, records};
  if (auto late = find_late_rank(seen)) return {std::move(*late)};  // what holds that rank holds only it
  std::vector<Finding> findings;
  for (const auto rule :
       {find_starving, find_sync, find_launch, find_transfer, find_exposed_communication, find_host_work}) {
    if (auto finding = rule(seen)) findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace stallwatch
