// How much the job gets done: its steps, or else the items of its last stage.
#pragma once

#include <optional>

#include "analysis/pipeline.hpp"

namespace stallwatch {

std::optional<Throughput> measure_throughput(const Totals& whole, const Totals& steady, const Pipeline& pipeline);

}  // namespace stallwatch
