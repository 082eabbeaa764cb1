// Asks whoever records a run to end it. A file says so, which also reaches another container or host.
#pragma once

#include "runs/folder.hpp"

namespace stallwatch {

bool is_live(const RunLocation& run);

// Returns at once. Throws Error if the run is over, or cannot be stopped.
void ask_to_stop(const RunLocation& run);

bool is_asked_to_stop(const std::filesystem::path& summary);

}  // namespace stallwatch
