// The verdict is the change that gains most, where that differs from what the totals suggest.
#pragma once

#include "analysis/limit.hpp"
#include "analysis/prediction/predictor.hpp"

namespace stallwatch {

// `tried` has the largest gain first.
Proof prove_cause(const Verdict& verdict, const Predictor& predictor, const std::vector<Replayed>& tried);

// A setting that gains much is a finding, and a remedy names no other number of workers than the fix.
void agree_with_fixes(Report& report, const Setup& setup);

}  // namespace stallwatch
