// How a run ended, and what its stages did last.
#pragma once

#include <vector>

#include "analysis/report.hpp"

namespace stallwatch {

RunSummary describe_run(const Run& run);

std::vector<LastMoment> describe_last_events(const Run& run, const std::vector<ChannelReport>& channels);

}  // namespace stallwatch
