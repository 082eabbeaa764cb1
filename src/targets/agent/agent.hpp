// The steward's other end, on the job's machine. It keeps nothing that a break could lose.
#pragma once

#include <filesystem>

namespace stallwatch::targets {

// Answers requests on stdin and stdout until they end.
void serve_steward(const std::filesystem::path& folder);

}  // namespace stallwatch::targets
