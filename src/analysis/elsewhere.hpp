// What a verdict on the steady stretch leaves out: a long time before or after it, or a hang at the end.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "analysis/report.hpp"

namespace stallwatch {

// "5.0 s (73% of the run) came before items flowed, mostly main waiting." Empty if the rest is brief.
std::string describe_unjudged(std::span<const Totals> all, std::span<const Totals> steady);

// Likewise for training, whose start-up is a phase.
std::string describe_time_after_steps(std::span<const Totals> all);

// For a record that ends with every stage waiting for another, and one of them for room or a lock.
std::optional<Verdict> find_hang(std::span<const Totals> all);

}  // namespace stallwatch
