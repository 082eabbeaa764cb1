// Splits a run's whole time into parts that do not overlap, so that each can be priced.
#pragma once

#include "analysis/facts/facts.hpp"
#include "analysis/report.hpp"

namespace stallwatch {

// It is empty for a run with no training loop and no GPU, and for an excerpt.
std::vector<RunPart> break_down(const Facts& facts);

}  // namespace stallwatch
