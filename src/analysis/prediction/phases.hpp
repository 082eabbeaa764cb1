// The phases of a run whose bottleneck moves.
#pragma once

#include <span>

#include "analysis/prediction/predictor.hpp"

namespace stallwatch {

// Empty unless different stages are clearly the busiest at different times.
std::vector<std::span<const Totals>> find_phases(std::span<const Totals> steady,
                                                 const std::vector<StageReport>& stages);

// Sets the single change that gains most between its ends.
void add_best_change(PhaseVerdict& phase, const std::vector<Replayed>& tried);

}  // namespace stallwatch
