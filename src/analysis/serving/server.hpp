// A job whose event loop listens for requests.
#pragma once

#include <span>

#include "analysis/report.hpp"

namespace stallwatch {

// From its first request to its last, or with few of them all the time in which it listened. Empty for other jobs.
std::span<const Totals> serving_part(std::span<const Totals> intervals);

std::optional<ServerReport> measure_server(const Report& report, const Totals& whole, const Totals& steady);

// Needs `report.server`. Puts the throughput in requests, and the verdict in a server's terms.
void judge_server(Report& report, std::span<const Totals> steady_intervals, const Totals& steady);

std::int64_t count_requests(const Totals& totals);

}  // namespace stallwatch
