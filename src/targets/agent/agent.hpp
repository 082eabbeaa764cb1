// The agent runs on the job's machine and answers the supervisor's requests. It keeps no state that a dropped
// connection could lose.
#pragma once

#include <filesystem>

namespace stallwatch::targets {

// Answers requests from stdin on stdout until the input ends.
void serve_supervisor(const std::filesystem::path& folder);

// Copies the files that the job wrote on a pod's container disk to its volume. Throws Error.
void save_for_watchdog(const std::filesystem::path& folder);

}  // namespace stallwatch::targets
