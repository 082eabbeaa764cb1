// What `stallwatch tune` found, as text, as the tuned file and as JSON.
#pragma once

#include "tuning/tuning.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

std::string render_text(const tuning::Tuning& result, Style style);
std::string render_tuned_file(const tuning::Tuning& result);
std::string render_json(const tuning::Tuning& result);

// Returns NAME=VALUE.
std::string name_trial(const tuning::Trial& trial);
// Returns what came of the trial, as a clause.
std::string describe_outcome(const tuning::Trial& trial);
std::string code_of(const tuning::Trial& trial, const tuning::Tuning& result);

// Returns the lines that say which of a run's --set and --apply settings took effect.
Lines describe_applied(const RunSummary& run);

}  // namespace stallwatch
