// Danger outranks speed, and only a job with neither is fine.
#pragma once

#include "analysis/report.hpp"
#include "analysis/steady.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// It failed or was killed. A server has no other end than a signal that asks for one.
bool has_died(const Report& report);

void put_in_perspective(Report& report, const Run& run, const Totals& whole, const std::optional<Verdict>& hang,
                        Intervals steady);

}  // namespace stallwatch
