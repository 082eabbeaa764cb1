// Plays a graph of host calls and GPU tasks. The same graph always gives the same times.
#pragma once

#include "replay/device/graph.hpp"

namespace stallwatch::replay {

// These are the times of a step once the steps have been repeated until the host's lead is steady.
struct SteadyStep {
  double time_s = 0;
  double host_s = 0;    // The host works this long, apart from its waits.
  double device_s = 0;  // The busiest stream works this long.
  double input_s = 0;
};

SteadyStep play_steadily(const Graph& graph);

// Plays the recorded steps once, and returns the step's time as `Graph::measured_step_s` defines it: the mean time
// between the ends of the steps' last tasks, or for one step the time from its first task to its last.
double play_as_recorded(const Graph& graph);

}  // namespace stallwatch::replay
