// The stages as bars of where their time went, with the channels between them.
#pragma once

#include "analysis/report.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

// Within `rows` lines: channels go first, then the least busy stages, and never the one in the verdict.
Lines draw_stages(const Report& report, std::size_t rows, Style style);

}  // namespace stallwatch
