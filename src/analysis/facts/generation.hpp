// Measures a job that generates text.
#pragma once

#include "analysis/facts/facts.hpp"

namespace stallwatch {

// Returns the intervals from the first token to the last, or none if the job does mostly something else.
Intervals generating_part(Intervals intervals, const Totals& whole);

// Adds the figures, and makes tokens the unit of a job that mostly generates. `facts` needs its server and its device.
void add_generation(Measurements& measured, const Facts& facts);

}  // namespace stallwatch
