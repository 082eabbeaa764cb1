// A report for a person at a terminal.
#pragma once

#include <string>
#include <vector>

#include "analysis/report.hpp"
#include "view/explanation.hpp"
#include "view/run_summary.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

std::string describe_line(const BlamedLine& blamed);

// Of a screen of 80 by 24, with a row to spare for the prompt.
inline constexpr std::size_t kFullReport = INT32_MAX;  // With this many rows, a report has all its tables.
inline constexpr std::size_t kScreenRows = 23;

// The least telling rows are left out to fit.
std::string render_text(const Report& report, Style style, std::size_t rows = kScreenRows);

std::string render_text_list(const std::vector<Report>& reports, Style style);

}  // namespace stallwatch
