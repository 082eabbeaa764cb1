// The steward's other end, on the job's machine. It keeps nothing that a break could lose.
#pragma once

#include <filesystem>

namespace stallwatch::targets {

// Answers requests on stdin and stdout until they end.
void serve_steward(const std::filesystem::path& folder);

// Copies what the job wrote on a pod's container disk onto its volume. Throws Error.
void save_for_watchdog(const std::filesystem::path& folder);

}  // namespace stallwatch::targets
