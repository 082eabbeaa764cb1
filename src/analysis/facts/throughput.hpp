// How much the job gets done: its steps, or else the items of its last stage.
#pragma once

#include <optional>

#include "analysis/facts/pipeline.hpp"

namespace stallwatch {

std::optional<Throughput> measure_throughput(const Totals& whole, const Totals& steady, const PipelineReport& pipeline);

}  // namespace stallwatch
