// Where each thread stands.
#pragma once

#include <string>
#include <vector>

#include "timeline/run.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

// Replicas that stand in the same place are shown once.
std::string render_stacks(const std::vector<StackSample>& threads, Style style);

// One line for each place that threads stand in, training loops first.
Lines summarize_stacks(const std::vector<StackSample>& threads);

}  // namespace stallwatch
