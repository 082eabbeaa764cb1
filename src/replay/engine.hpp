// Simulates a workload on finite channels, shared cores, a quota, locks, the GIL and devices. The same workload always
// gives the same outcome.
#pragma once

#include <array>

#include "replay/workload.hpp"

namespace stallwatch::replay {

inline constexpr std::size_t kSlices = 10;

struct Outcome {
  // This is the time of the pool that takes longest over its needed tasks. Its wait for the first item is left out,
  // because a window is cut from a pipeline that is already full.
  double time_s = 0;
  double end_s = 0;  // This includes the wait for the first item.
  // These are the times for the pacer's tasks that ended in each tenth of the window.
  std::array<double, kSlices> slice_s{};
  double queued_s = 0;  // All threads together waited this long for cores.
  bool is_stuck = false;
};

Outcome simulate(const Workload& workload);

}  // namespace stallwatch::replay
