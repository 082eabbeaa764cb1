// A job whose event loop listens for requests.
#pragma once

#include <span>

#include "analysis/facts/facts.hpp"

namespace stallwatch {

// From its first request to its last, or with few of them all the time in which it listened. Empty for other jobs.
std::span<const Totals> serving_part(std::span<const Totals> intervals);

// A stage that is busy for less than this share of the time is as good as idle.
inline constexpr double kHardlyBusy = 0.3;

// If the job listens for requests, this adds the server's figures and puts the throughput in requests.
void add_server(Measurements& measured, const Facts& facts);

std::int64_t count_requests(const Totals& totals);

}  // namespace stallwatch
