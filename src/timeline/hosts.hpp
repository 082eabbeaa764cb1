// Merges the recordings of several hosts into one run.
#pragma once

#include <span>
#include <vector>

#include "timeline/run.hpp"

namespace stallwatch {

// Returns what to add to `other`'s times to get `lead`'s. It aligns the steps that both made, and falls back on their
// clocks.
Nanos time_offset(const Run& lead, const Run& other);

struct SecondaryRun {
  Run* run;  // Merging moves from this run.
  Nanos offset;
};

// Merges runs that ran at the same time as `lead`, whose intervals and times the result keeps.
void merge_secondaries(Run& lead, std::span<const SecondaryRun> secondaries);

// Merges any hosts and attempts of one job, leaving out the time between attempts. `runs` must not be empty.
Run join_runs(std::vector<Run> runs);

// Merges neighbouring intervals, except the last few, until about `most` remain.
void coarsen(Run& run, std::int64_t most);

// Returns the lowest rank that trained on the host. The host with the lowest one leads.
std::int64_t lowest_rank(const Run& run);

}  // namespace stallwatch
