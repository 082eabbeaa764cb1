// The figures of each GPU, its longest kernels, and a training loop's phases on it.
#pragma once

#include "analysis/report.hpp"

namespace stallwatch {

void add_gpus(Report& report, const Totals& whole);

}  // namespace stallwatch
