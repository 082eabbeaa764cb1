// Makes one run of the records of several hosts.
#pragma once

#include <vector>

#include "timeline/run.hpp"

namespace stallwatch {

// How much to add to `other`'s times to get `lead`'s: by the steps that both made, and only failing that by their
// clocks.
Nanos time_offset(const Run& lead, const Run& other);

// `other` ran beside `lead`, whose intervals and times the result keeps.
void join_host(Run& lead, Run other, Nanos offset);

// The lowest rank that trained there, which decides who leads.
std::int64_t lowest_rank(const Run& run);

}  // namespace stallwatch
