// How a run went over time.
#pragma once

#include <map>

#include "timeline/curve.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// Their steps are milliseconds into the run.
using Tracks = std::map<std::string, Curve>;

struct History {
  Tracks phases;  // of the first rank, as percentages of the time
  Tracks cores;   // that the busiest stages used
  Tracks memory;  // in MiB
  Tracks gpus;    // utilization, in percent
};

History trace_history(const Run& run);

}  // namespace stallwatch
