// What other tools' logs can tell. They have steps, metrics and a GPU's readings, but no stages.
#pragma once

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

// Stands before the index, for the UUID of a GPU whose log has none.
inline constexpr std::string_view kNamelessGpu = "index ";
// The setting of a run whose steps are epochs.
inline constexpr std::string_view kStepUnit = "step_unit";

inline std::string step_unit(const RunSummary& run) { return find_value(run.settings, kStepUnit).value_or("step"); }

// Adds the steps and their rate. `measured` must have its GPUs.
void add_logged_steps(Measurements& measured, const Run& run, const Totals& whole);

}  // namespace stallwatch
