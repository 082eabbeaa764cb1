// Revises the host's verdict by what its device did.
#pragma once

#include "analysis/device/view.hpp"

namespace stallwatch {

// Also adds the device as a stage.
void judge_devices(Report& report, const DeviceRecords& records);

}  // namespace stallwatch
