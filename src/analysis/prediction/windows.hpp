// Which parts of a steady stretch are replayed.
#pragma once

#include <span>

#include "timeline/detail.hpp"

namespace stallwatch {

// All of it, if that takes no more than a fixed effort. Else a few windows, spread evenly, that take as much together.
std::vector<TimeRange> choose_windows(std::span<const Totals> steady, std::span<const TimeRange> covered);

std::span<const Totals> intervals_around(std::span<const Totals> intervals, TimeRange window);

}  // namespace stallwatch
