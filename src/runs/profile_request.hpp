// Asks a live run's recorders for a profile.
#pragma once

#include "runs/folder.hpp"

namespace stallwatch {

// Throws Error, with the reason, if the run cannot be asked.
void ask_for_profile(const RunLocation& run);

// Whether that host's recorder is alive, and has a request that it has not answered yet.
bool is_profiling(const std::filesystem::path& summary);

}  // namespace stallwatch
