// A report as the JSON that docs/report.md describes.
#pragma once

#include <string>
#include <vector>

#include "analysis/comparison.hpp"
#include "analysis/facts/description.hpp"
#include "view/processes.hpp"

namespace stallwatch {

std::string render_json(const Report& report);
std::string render_json(const Comparison& comparison);
std::string render_json(const WhatIf& whatif);
std::string render_json(const ModelDescription& model);
std::string render_bench_json(const Report& report);

std::string render_json(const std::vector<ListedProcess>& processes);

// For `ls --json`: each run's facts, verdict and cost.
std::string render_json_list(const std::vector<Report>& reports);

}  // namespace stallwatch
