// A run's machine, in words.
#pragma once

#include "analysis/report.hpp"

namespace stallwatch {

// Its state first, then what it is, and what it costs.
std::string describe_machine(const Machine& machine, Figure projected_usd = {});
std::string describe_machine(const Report& report);

// Empty unless it goes on costing with no end in sight, or holds results that could not be fetched.
std::string advise_on_machine(const std::string& run, const Machine& machine);

}  // namespace stallwatch
