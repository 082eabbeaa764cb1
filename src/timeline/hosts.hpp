// Makes one run of the records of several hosts.
#pragma once

#include <span>
#include <vector>

#include "timeline/run.hpp"

namespace stallwatch {

// How much to add to `other`'s times to get `lead`'s: by the steps that both made, and only failing that by their
// clocks.
Nanos time_offset(const Run& lead, const Run& other);

struct GuestRun {
  Run* run;  // is moved from
  Nanos offset;
};

// They ran beside `lead`, whose intervals and times the result keeps.
void join_guests(Run& lead, std::span<const GuestRun> guests);

// Any hosts and attempts of one job, at least one. The time between attempts is left out.
Run join_runs(std::vector<Run> runs);

// Merges neighbouring intervals, but for the last few, until there are about `most`.
void coarsen(Run& run, std::int64_t most);

// The lowest rank that trained there, which decides who leads.
std::int64_t lowest_rank(const Run& run);

}  // namespace stallwatch
