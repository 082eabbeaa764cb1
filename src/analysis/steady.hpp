// The stretch of a run that a verdict is about.
#pragma once

#include <span>

#include "timeline/totals.hpp"

namespace stallwatch {

Totals sum_of(std::span<const Totals> intervals);

// From when items flow everywhere to when they stop. The whole run if they never do, or only for a moment of it.
std::span<const Totals> steady_part(std::span<const Totals> intervals);

// From its first lap to its last. It must have some.
std::span<const Totals> part_in_loop(std::span<const Totals> intervals, const std::string& loop);

}  // namespace stallwatch
