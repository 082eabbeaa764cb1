// Live runs in Prometheus's text format. docs/fleets.md lists the series.
#pragma once

#include "analysis/report.hpp"

namespace stallwatch {

inline constexpr std::size_t kMostServedRuns = 200;

struct ServedRun {
  Report whole;
  Report recent;  // of its last minute
};

struct FleetView {
  std::vector<ServedRun> runs;
  std::int64_t left_out = 0;
};

std::string render_prometheus(const FleetView& fleet);

}  // namespace stallwatch
