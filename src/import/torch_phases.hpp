// Reads the operators and ranges of a PyTorch trace as events for the step tracker, which finds the steps and phases.
#pragma once

#include <vector>

#include "timeline/device/trace.hpp"

namespace stallwatch {

struct TracedLoop {
  std::vector<Nanos> step_ends;
  bool loads_in_the_loop = false;
};

// Sets the trace's phases, step edges and loop thread, unless it shows no steps.
TracedLoop find_phases(Trace& trace, const Names& names);

}  // namespace stallwatch
