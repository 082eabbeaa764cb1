// Sets a profile's FLOPs and bytes against the device's peaks. `gpu` is null for a CPU or an unknown device.
#pragma once

#include "analysis/facts/measurements.hpp"
#include "timeline/profile/gpu_table.hpp"

namespace stallwatch {

// It is empty if the operator's shapes or FLOPs are unknown.
std::optional<Bound> bound_of(const OperatorTotals& row, const ProfileReport& report, const GpuModel* gpu);
// Adds the step's FLOPs, their rate and the MFU, if all of them were counted.
void add_flops(ProfileReport& report, const Profile& profile, const GpuModel* gpu, Figure step_ms);

}  // namespace stallwatch
