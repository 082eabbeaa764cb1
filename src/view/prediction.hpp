// Predictions and fixes in words, in the terms of the user's own framework.
#pragma once

#include "analysis/report.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

// Returns words such as "2.6 times faster (2.4 to 2.8)".
std::string describe_gain(const Gain& gain);
// Returns words such as "4 threads for decode instead of 1".
std::string describe_changes(const Prediction& prediction);
// Returns why there is no prediction, as a clause that can follow a colon.
std::string describe_decline(const Decline& decline);
// Returns a sentence on what limits the job after the changes, or "" if that is not known.
std::string describe_bound(const Prediction& prediction);

// Returns the fix as `whatif` takes it.
std::vector<std::string> changes_of(const Fix& fix);
// Returns words such as "num_workers=4 instead of 0".
std::string describe_fix(const Fix& fix);
// Returns the code that makes the fix, or "" if no one line does.
std::string code_of(const Fix& fix);
// Says why a report has no fix, or returns "" if nobody would expect one.
std::string describe_lack_of_fixes(const Report& report);

// Draws the best fixes and what would gain nothing, or why nothing is predicted.
void draw_fixes(Lines& lines, const Report& report, Style style);
void draw_moving_bottleneck(Lines& lines, const Report& report, Style style);

std::string render_text(const WhatIf& whatif, Style style);

}  // namespace stallwatch
