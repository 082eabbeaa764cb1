// What a run and its losses cost.
#pragma once

#include "analysis/report.hpp"

namespace stallwatch {

// Does nothing unless the run has a price. `covered_ns` is the length of an excerpt.
void add_costs(Report& report, const Run& run, Nanos covered_ns);

}  // namespace stallwatch
