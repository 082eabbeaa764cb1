// How good a record is, and what was said during it.
#pragma once

#include "analysis/facts/measurements.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

Quality assess_quality(const Run& run, const Totals& whole);

std::vector<Message> collect_messages(const Run& run);

}  // namespace stallwatch
