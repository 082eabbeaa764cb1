// How a run was started and how it ended.
#pragma once

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

RunSummary summarize_run(const Run& run);

// Returns the errors that came together as the job stopped working. The first is the likeliest cause.
std::vector<Message> find_final_errors(const Run& run, std::vector<Message> messages);

}  // namespace stallwatch
