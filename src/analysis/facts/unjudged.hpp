// What a verdict on the steady stretch leaves out: a time before or after it that is a quarter of the run or more.
#pragma once

#include "analysis/facts/measurements.hpp"
#include "analysis/facts/steady.hpp"

namespace stallwatch {

// `steady` must be a part of `all`.
std::vector<UnjudgedTime> find_unjudged_time(Intervals all, Intervals steady);

// For training only the time after the steps counts, since start-up is one of its phases.
std::vector<UnjudgedTime> find_time_after_steps(Intervals all);

}  // namespace stallwatch
