// A run's memory: its peaks, whether it keeps growing, and whether it ran out.
#pragma once

#include "analysis/facts/measurements.hpp"
#include "analysis/facts/steady.hpp"
#include "analysis/units.hpp"

namespace stallwatch {

// Memory that will be full later than this is no concern.
inline constexpr double kFarOffS = 30 * 24 * kHour;

// `measured` must have the run's summary and its throughput.
MemoryReport measure_memory(const Run& run, const Measurements& measured, const Totals& whole, Intervals steady);

// Returns the intervals from when the job settled down to work, with its imports behind it, to its end.
Intervals after_startup(const Run& run, Intervals steady);

// These are the parts of measure_memory(). The first sets `growth` and `is_trend_known`.
void add_growth(MemoryReport& memory, Intervals intervals, Figure steps_per_s, bool has_run_out);
std::optional<MemoryExhaustion> find_exhaustion(const Run& run, const Measurements& measured,
                                                const MemoryReport& memory);

}  // namespace stallwatch
