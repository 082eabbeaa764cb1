// Gives the findings' fixes their gains, from the replay where it can answer and otherwise from the rule's estimate.
#pragma once

#include "analysis/finding.hpp"
#include "analysis/prediction/predictor.hpp"

namespace stallwatch {

// Drops the fixes that the job has made already, that gain under 5%, or whose range holds a slowdown. Returns every
// change that was simulated. `predictor` is null for a report that goes by the totals alone.
std::vector<Prediction> estimate_gains(Findings& findings, const Facts& facts, const Predictor* predictor);

// Returns the fix with a gain that makes just this change, or null. `whatif` answers with it where the replay cannot.
const Fix* find_fix_for(const std::vector<Fix>& fixes, const Changes& changes);

}  // namespace stallwatch
