// Where a step's time goes, and where the run's time goes, as text.
#pragma once

#include "analysis/report.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

// Drops a module path's first parts until it fits, since its end says most.
std::string fit_path(std::string name, std::size_t width);

const char* name_of(Bound bound);
const char* name_of(Precision precision);
// Returns the part's key in the JSON, such as "idle_gpu_launch", and its words, such as "GPU idle for launches".
std::string name_of(const RunPart& part);
std::string describe_part(const RunPart& part);

// Adds a few labelled lines on the costliest modules and operators, and on the FLOPs.
void summarize_profile(Lines& lines, const Report& report, Style style);
// Returns the largest parts of the run in one sentence, or "" if it has no breakdown.
std::string describe_breakdown(const Report& report);

// Draws the figures and the tables, with at most `most` rows in each table. It is empty for a run with no profile.
Lines draw_profile(const Report& report, std::size_t most, Style style);
Lines draw_breakdown(const Report& report, Style style);

// This is what `stallwatch profile` prints.
std::string render_profile(const Report& report, Style style);

}  // namespace stallwatch
