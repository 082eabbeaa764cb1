// Sums a job's compiles by function.
#pragma once

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

// Returns a row for each function and calling line, the one that took longest first.
std::vector<CompileReport> measure_compiles(const Totals& totals);

}  // namespace stallwatch
