// The changes that a report tries, and which of them are fixes.
#pragma once

#include "analysis/prediction/predictor.hpp"

namespace stallwatch {

inline constexpr double kLeastGain = 1.05;

// The largest gain first. Empty if the predictor declines.
std::vector<Replayed> try_candidates(const Predictor& predictor, const Report& report);

// Fills in `fixes` and `no_gain`.
void list_fixes(Report& report, const std::vector<Replayed>& tried);

}  // namespace stallwatch
