// What a device shows to be wrong.
#pragma once

#include "analysis/device/view.hpp"

namespace stallwatch {

// Those that need the device's own timeline, in no order.
std::vector<Finding> find_device_losses(const DeviceView& view, const DeviceRecords& records);

std::optional<Finding> find_throttling(const DeviceView& view);

// What was seen that may speed up a job that its GPU limits. Nothing is promised for any.
std::vector<std::string> find_things_to_try(const DeviceView& view, const Report& report, const Totals& whole);

}  // namespace stallwatch
