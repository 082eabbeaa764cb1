// The stages and channels of a run, with their figures and pressures.
#pragma once

#include <vector>

#include "analysis/facts/graph.hpp"
#include "analysis/facts/measurements.hpp"

namespace stallwatch {

struct PipelineReport {
  std::vector<StageReport> stages;  // in the order that items flow
  std::vector<ChannelReport> channels;
};

// Counts and shares are of `whole`; fills and the split of time are of `steady`, a part of it.
PipelineReport measure_pipeline(const Totals& whole, const Totals& steady);

// The stage with the highest pressure, or with the most CPU time if no channel joins any. Null if none ran.
const StageReport* most_pressed(const std::vector<const StageReport*>& stages);

// Its tasks, else what it took, else what it made, else its steps, laps or calls.
std::optional<std::int64_t> count_items(const Totals& totals, const std::string& stage, const Wiring& wiring);

}  // namespace stallwatch
