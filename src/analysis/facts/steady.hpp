// The stretch of a run that a verdict is about.
#pragma once

#include <span>

#include "timeline/totals.hpp"

namespace stallwatch {

using Intervals = std::span<const Totals>;

inline Nanos length(Intervals intervals) {
  return intervals.empty() ? 0 : intervals.back().end_ns - intervals.front().begin_ns;
}

Totals sum_of(Intervals intervals);

// From when items flow everywhere to when they stop. The whole run if they never do, or only for a moment of it.
Intervals steady_part(Intervals intervals);

// Returns the longest part with no profile in it, unless the profiles are too short to matter or leave nothing.
Intervals beside_profiles(Intervals intervals);

// Leaves out the imports at the start, unless the record holds nothing else.
Intervals after_imports(Intervals intervals);

// From the first lap of the loop in `whole`, or else of a model's calls, to the last. Empty if channels carry items
// then.
Intervals serial_part(Intervals intervals, const Totals& whole);

}  // namespace stallwatch
