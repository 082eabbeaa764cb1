// Takes the profiler's own cost out of a graph, by the time of the steps that were not profiled.
#pragma once

#include "replay/device/graph.hpp"

namespace stallwatch::replay {

struct UnprofiledStep {
  double time_s = 0;
  double input_s = 0;
  bool waits_for_workers = false;
};

struct Calibration {
  Graph graph;
  // While the GPU hides the host's time, that time is known only to lie between these two graphs'.
  std::vector<Graph> alternatives;
  double error = 0;  // This is how far the graph's step still is from the unprofiled one, as a share.
};

// With no unprofiled step, the graph stays as it is, and one alternative has the profiler's usual cost taken out.
Calibration calibrate(Graph graph, TraceSource source, std::optional<UnprofiledStep> unprofiled);

}  // namespace stallwatch::replay
