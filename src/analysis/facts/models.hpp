// The figures of a run's models.
#pragma once

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

std::vector<ModelReport> measure_models(const Inference& inference, const std::vector<RangeReport>& ranges);

// Adds the models. For a benchmark or an imported profile, which has no stages, it also adds their throughput.
void add_models(Measurements& measured, const Run& run, const Totals& whole);

}  // namespace stallwatch
