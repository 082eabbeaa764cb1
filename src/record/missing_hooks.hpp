// Explains why the hooks are missing from one of the job's processes.
#pragma once

#include <optional>
#include <string>

#include "system/proc.hpp"

namespace stallwatch {

// Returns one line that says what is not recorded of a process without the probe and why, or nothing if it needs none.
std::optional<std::string> explain_missing_hooks(const Proc& proc, int pid);

}  // namespace stallwatch
