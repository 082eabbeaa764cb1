// Opens a stored run, joining the files of all its hosts, and analyzes it.
#pragma once

#include "analysis/analyze.hpp"
#include "analysis/history.hpp"
#include "runs/folder.hpp"
#include "store/run_reader.hpp"

namespace stallwatch {

// Reads a run. It takes its name from its folder, which the user may have renamed.
Run open_run(const RunLocation& location, TimeRange range = {});

// Returns the last sampled stack of each thread on each host.
std::vector<StackSample> read_latest_stacks(const RunLocation& location);

// Reads the curves of the report's metrics, keyed by the report's names. More metrics make each curve coarser.
Tracks read_curves(const RunLocation& location, const Report& report, TimeRange range);

Analysis open_analysis(const RunLocation& location, TimeRange range = {});
// Analyzes a run. `usd_per_hour` is the price of each host, and overrides the recorded price.
Report open_report(const RunLocation& location, TimeRange range = {}, Figure usd_per_hour = {});

}  // namespace stallwatch
