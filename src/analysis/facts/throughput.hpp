// How much the job gets done: its steps, or else the items of its last stage.
#pragma once

#include <functional>
#include <span>

#include <optional>

#include "analysis/facts/pipeline.hpp"

namespace stallwatch {

std::optional<Throughput> measure_throughput(const Totals& whole, std::span<const Totals> steady_intervals,
                                             const Totals& steady, const PipelineReport& pipeline);

// Half the width of a rate's 95% interval, as a share of it, from how it varies over up to ten slices.
Figure relative_error(std::span<const Totals> intervals, const std::function<double(const Totals&)>& rate_in);

}  // namespace stallwatch
