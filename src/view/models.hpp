// Models and benchmarks as text.
#pragma once

#include "analysis/facts/description.hpp"
#include "analysis/report.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

// For a report's footer.
Lines describe_models(const std::vector<ModelReport>& models);

std::string render_text(const ModelDescription& model, Style style);
// Needs `report.bench`.
std::string render_bench(const Report& report, Style style);

// The setting as a program. Needs a best trial.
std::string write_python(const BenchReport& bench);

const Trial* best_trial(const BenchReport& bench);
Figure usd_per_million(const BenchReport& bench, const Trial& trial);

// "Conv 94%, MaxPool 3%"
std::string describe_operators(const Placement& placement);

}  // namespace stallwatch
