// Estimates from one run how much its time would differ if it were run again. Each figure is a standard deviation of
// the logarithm, which is about a share of the time.
#pragma once

#include "analysis/comparison.hpp"

namespace stallwatch {

// How much the time for a step or an item varies along the run. Pauses do not count, whether or not they are known
// as evaluations or checkpoints: the job would make them again. Empty if the run has too few steps or items to tell.
Figure measure_variation(ReportedRun recorded);

// Of a stretch of that length. An unknown variation counts as a large one.
double noise_between_runs(double length_s, Figure variation);

// Of time that is outside the steady stretch, such as start-up.
double noise_of_overhead(double length_s);

SpeedRatio with_interval(double speedup, double noise_before, double noise_after);

}  // namespace stallwatch
