// Processes of the job that hooks cannot reach.
#pragma once

#include <optional>
#include <string>

#include "system/proc.hpp"

namespace stallwatch {

// What is not seen of the process and why, in one line. Empty if nothing is amiss.
std::optional<std::string> find_blind_spot(const Proc& proc, int pid, bool has_probe);

}  // namespace stallwatch
