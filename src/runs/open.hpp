// A stored run, opened as a Report.
#pragma once

#include "analysis/analyze.hpp"
#include "analysis/history.hpp"
#include "runs/folder.hpp"
#include "store/run_reader.hpp"

namespace stallwatch {

// Named after its folder, which the user may have renamed.
Run open_run(const RunLocation& location, TimeRange range = {});

// Where each thread of each host was last seen.
std::vector<StackSample> read_latest_stacks(const RunLocation& location);

// The points of the report's metrics, by its names. The more there are, the coarser each is.
Tracks read_curves(const RunLocation& location, const Report& report, TimeRange range);

Analysis open_analysis(const RunLocation& location, TimeRange range = {});
// A price, which is for each host, takes the place of the recorded one.
Report open_report(const RunLocation& location, TimeRange range = {}, Figure usd_per_hour = {});

}  // namespace stallwatch
