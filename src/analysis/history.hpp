// Turns a run's intervals into the curves that the HTML report and the dashboard chart over time.
#pragma once

#include <map>

#include "timeline/curve.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// These are curves by name. In a History, their steps are milliseconds into the run.
using Tracks = std::map<std::string, Curve>;

struct History {
  // These are the first rank's percentages of the period that ends at each point, from the start of the run.
  Tracks phases;
  Tracks cores;   // These are the cores that the busiest stages used.
  Tracks memory;  // These are in MiB.
  Tracks gpus;    // These are utilizations, in percent.
};

// The history of an imported log is empty.
History trace_history(const Run& run);

}  // namespace stallwatch
