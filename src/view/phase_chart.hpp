// Where a training run's time went, as a table with bars.
#pragma once

#include "analysis/report.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

std::string_view name_phase(const Training& training, std::size_t phase);

// In at most `rows` lines. It must have ranks.
Lines draw_phases(const Training& training, std::size_t rows, Style style);

}  // namespace stallwatch
