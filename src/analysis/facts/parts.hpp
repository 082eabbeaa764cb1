// The serial parts of one stage, and the loop whose laps are its items.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <span>

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

// Spans and calls are timed. Stack samples share the rest of its working time out among the user's functions.
std::vector<Part> split_into_parts(const Totals& steady, const StageTotals& stage, const TimeSplit& time);

// The innermost of the progress bars that take much of the run.
std::optional<std::string> find_main_loop(const Totals& whole);

// By the stack samples.
Nanos time_in_imports(const Totals& totals);

// Whether both parts of a stage recur through the stretch. Only then can one run ahead of the other.
bool parts_alternate(std::span<const Totals> intervals, const std::string& one, const std::string& other);

}  // namespace stallwatch
