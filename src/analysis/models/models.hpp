// A run's models: their figures, and the losses that are theirs.
#pragma once

#include <span>

#include "analysis/report.hpp"

namespace stallwatch {

std::vector<ModelReport> measure_models(const Inference& inference, const std::vector<RangeReport>& ranges);

// Adds the findings, and makes one the verdict if it explains most of the time. Needs `report.models`.
void judge_models(Report& report, const Run& run, const Totals& steady);

std::optional<Finding> find_cpu_fallback(const ModelReport& model);
std::optional<Finding> find_spinning_pool(const Report& report, const ModelFacts& model, const Totals& steady);

// A benchmark or an imported profile has models and no stages.
void judge_models_alone(Report& report, const Run& run, const Totals& whole);

}  // namespace stallwatch
