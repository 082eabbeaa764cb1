// The one ranking, which chooses the verdict and orders the findings and fixes.
#pragma once

#include "analysis/facts/facts.hpp"
#include "analysis/report.hpp"

namespace stallwatch {

// Sets the report's verdict, findings, fixes, what_if and no_gain. `findings` must hold what bounds the job, and
// `tried` has every simulated change. A job that failed or hangs gets nothing about its speed.
void rank(Report& report, Findings findings, std::vector<Prediction> tried, const Facts& facts);

}  // namespace stallwatch
