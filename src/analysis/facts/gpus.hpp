// The figures of each GPU, its longest kernels, and a training loop's phases on it.
#pragma once

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

void add_gpus(Measurements& measured, const Totals& whole, const Totals& steady);

}  // namespace stallwatch
