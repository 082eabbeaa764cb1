// Plays a workload on finite channels, shared cores, a quota, locks, the GIL and devices. Pure and deterministic.
#pragma once

#include <array>

#include "replay/workload.hpp"

namespace stallwatch::replay {

inline constexpr std::size_t kSlices = 10;

struct Outcome {
  // Of the crew that takes longest over its needed tasks, less its wait for the first item: a window is a piece of a
  // flow, and pays for no filling.
  double time_s = 0;
  double end_s = 0;  // with the filling
  // For the pacer's tasks that ended in each tenth of the window.
  std::array<double, kSlices> slice_s{};
  double queued_s = 0;  // for cores, by all threads
  bool is_stuck = false;
};

Outcome simulate(const Workload& workload);

}  // namespace stallwatch::replay
