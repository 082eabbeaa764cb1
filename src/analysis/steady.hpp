// The stretch of a run that a verdict is about.
#pragma once

#include <span>

#include "timeline/totals.hpp"

namespace stallwatch {

Totals sum_of(std::span<const Totals> intervals);

// From when items flow everywhere to when they stop. The whole run if they never do, or only for a moment of it.
std::span<const Totals> steady_part(std::span<const Totals> intervals);

// From the first lap of the loop in `whole`, or else of a model's calls, to the last. Empty if channels carry items
// then.
std::span<const Totals> serial_part(std::span<const Totals> intervals, const Totals& whole);

}  // namespace stallwatch
