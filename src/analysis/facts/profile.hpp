// Turns a run's profile into shares of a step, without the profiler's own cost.
#pragma once

#include "analysis/facts/facts.hpp"

namespace stallwatch {

// It is empty if the run has no profile. `facts` needs everything up to its training loop and its models.
std::optional<ProfileReport> measure_profile(const Facts& facts);

}  // namespace stallwatch
