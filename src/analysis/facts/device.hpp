// How the device that sets the pace spent the steady stretch, from the best of what was measured.
#pragma once

#include <span>

#include "analysis/facts/loop.hpp"
#include "analysis/facts/measurements.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// A GPU that is busy for this share of the time has little to gain from its host.
inline constexpr double kSaturated = 0.85;

struct DeviceRecords {
  const Run& run;
  const Totals& whole;
  std::span<const Totals> steady;
  const TrainingLoop* loop = nullptr;  // null unless the job trains
};

// Of one device's time.
struct DeviceShares {
  double busy = 0;
  std::array<double, kIdles> idle{};
  double exposed_communication = 0;
  double transfer = 0;
  bool is_the_drivers = false;  // `busy` is the driver's utilization.

  [[nodiscard]] double idle_for(Idle why) const { return idle[index_of(why)]; }
};

// The busy share has one source. Events see neither inside a phase nor other streams, so where the driver has seen
// clearly more work, its utilization is taken, and the events only give the reasons for what is left.
DeviceShares shares_of(const DeviceTotals& device, const GpuTotals* gpu);
const GpuTotals* find_gpu(const Totals& totals, const std::string& uuid);

struct DeviceView {
  Totals totals;                      // of the stretch
  std::optional<DeviceTotals> timed;  // empty if only the driver's utilization is known
  DeviceShares shares;
  std::vector<DeviceShares> others;  // of the other ranks
  std::int64_t rank = kNoRank;
  double length_s = 0;  // that the shares stand for
  bool is_sure = false;
};

// From the first work on a GPU to the last. All of them if there is none, or only for a short while.
std::span<const Totals> device_part(std::span<const Totals> intervals);

// Empty if nothing is known of a device that is surely the job's.
std::optional<DeviceView> view_devices(const DeviceRecords& records);

}  // namespace stallwatch
