// Measures a job's maps over datasets, its joblib calls and its searches.
#pragma once

#include "analysis/facts/facts.hpp"

namespace stallwatch {

// Returns the intervals from the first map to the last, or none if the job does mostly something else.
Intervals mapping_part(Intervals intervals, const Totals& whole);

// Adds the figures, and makes rows, fits or tasks the unit of a job that mostly maps.
void add_maps(Measurements& measured, const Facts& facts);

}  // namespace stallwatch
