// Two runs side by side, as text.
#pragma once

#include "analysis/comparison.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

std::string render_comparison(const Comparison& comparison, Style style);

}  // namespace stallwatch
