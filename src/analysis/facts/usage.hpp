// Where a whole run's time went: its ranges, and its cores and disks.
#pragma once

#include "analysis/facts/pipeline.hpp"

namespace stallwatch {

// The longest in all come first.
std::vector<RangeReport> measure_ranges(const Totals& whole);

Resources measure_resources(const Totals& whole, const PipelineReport& pipeline);

}  // namespace stallwatch
