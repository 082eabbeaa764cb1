// What other tools' logs can tell. They have steps, metrics and a GPU's readings, but no stages.
#pragma once

#include "analysis/report.hpp"

namespace stallwatch {

// Stands before the index, for the UUID of a GPU whose log has none.
inline constexpr std::string_view kNamelessGpu = "index ";
// The setting of a run whose steps are epochs.
inline constexpr std::string_view kStepUnit = "step_unit";

inline std::string step_unit(const RunSummary& run) { return find_value(run.settings, kStepUnit).value_or("step"); }

std::optional<Training> measure_logged_steps(const Run& run, const RunSummary& facts, const Totals& whole);

// Once the report has its GPUs.
void judge_logs(Report& report, const Totals& whole);

}  // namespace stallwatch
