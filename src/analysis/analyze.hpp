#pragma once

#include "analysis/report.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// A pure function: the same run always gives the same report.
Report analyze(const Run& run);

}  // namespace stallwatch
