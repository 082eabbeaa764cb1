// The periods of a run whose bottleneck moves.
#pragma once

#include "analysis/facts/steady.hpp"
#include "analysis/report.hpp"

namespace stallwatch {

// Returns nothing unless different stages are clearly the busiest at different times.
std::vector<Intervals> find_periods(Intervals steady, const std::vector<StageReport>& stages);

// Sets the single change that gains most within the period.
void add_best_change(Period& period, const std::vector<Prediction>& tried);

}  // namespace stallwatch
