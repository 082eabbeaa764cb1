// The sentences and the table of `compare`.
#pragma once

#include "analysis/comparison.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

std::string render_comparison(const Comparison& comparison, Style style);

// One line for stderr. It is empty if there is nothing to say against the second run.
std::string describe_gate(const Gate& gate, const Comparison& comparison);

}  // namespace stallwatch
