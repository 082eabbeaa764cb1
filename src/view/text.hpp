// A report for a person at a terminal.
#pragma once

#include <string>
#include <vector>

#include "analysis/report.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

std::string describe_line(const BlamedLine& blamed);

// "finished after 3.2 s"
std::string describe_outcome(const RunFacts& run);

// Fits 80 columns by 24 rows, with a row to spare for the prompt.
std::string render_text(const Report& report, Style style);

std::string render_text_list(const std::vector<Report>& reports, Style style);

}  // namespace stallwatch
