// How a run was started and how it ended.
#pragma once

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

RunSummary summarize_run(const Run& run);

}  // namespace stallwatch
