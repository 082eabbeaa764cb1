// What a run and its wasted time cost.
#pragma once

#include "analysis/report.hpp"

namespace stallwatch {

// Does nothing unless the run has a price. `covered_ns` is the length of an excerpt.
void add_costs(Report& report, const Run& run, Nanos covered_ns);

// For `length_s` of the run. `usd_per_hour` is the price after the changes, and before them too if the run has none.
WhatIf price_prediction(Prediction prediction, const Report& report, double length_s, Figure usd_per_hour);

}  // namespace stallwatch
