// Explains why the hooks are missing from one of the job's processes.
#pragma once

#include <optional>
#include <string>

#include "system/proc.hpp"

namespace stallwatch {

// Returns one line that says what is not recorded of the process and why, or nothing if all is well.
std::optional<std::string> explain_missing_hooks(const Proc& proc, int pid, bool has_probe);

}  // namespace stallwatch
