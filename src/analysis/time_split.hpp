// Where a stage's time went. Waits, CPU and run-queue time are exact; samples only divide the rest.
#pragma once

#include <optional>

#include "analysis/report.hpp"

namespace stallwatch {

TimeSplit split_time(const StageTotals& stage, const Totals& stretch);

// The share of the samples of it off a core, and outside recorded waits, that showed `activity`.
std::optional<double> off_core_share(const StageTotals& stage, Activity activity);

}  // namespace stallwatch
