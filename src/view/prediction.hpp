// Predictions as text.
#pragma once

#include "analysis/report.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

// "2.6 times faster (2.4 to 2.8)"
std::string describe_gain(const Gain& gain);

// The best fixes and what would gain nothing, or why nothing is predicted.
void draw_fixes(Lines& lines, const Report& report, Style style);
void draw_moving_bottleneck(Lines& lines, const Report& report, Style style);

std::string render_text(const WhatIf& whatif, Style style);

}  // namespace stallwatch
