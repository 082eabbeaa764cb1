// What a report has not looked at, so that the lack of a finding is never read as an all-clear.
#pragma once

#include "analysis/facts/facts.hpp"
#include "analysis/report.hpp"

namespace stallwatch {

// Returns at least one entry, the likeliest to matter first. It leaves out what the job does already, and what is one
// of `fixes`.
std::vector<Unchecked> find_unchecked(const Facts& facts, const std::vector<Fix>& fixes);

// Whether `stallwatch tune` is a next step for this job.
bool can_be_tuned(const Facts& facts, const Report& report);

}  // namespace stallwatch
