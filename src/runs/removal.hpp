// Removing a run: only the files that stallwatch wrote, and never through a link.
#pragma once

#include "runs/folder.hpp"

namespace stallwatch {

// The run with only the summaries that stallwatch wrote. Throws bad_input if there are none, or if its folder is a
// link.
RunLocation own_part_of(const RunLocation& run);

// By its whole name, or by a path with a slash in it. Throws as own_part_of does, and if there is none.
RunLocation find_run_exactly(const std::filesystem::path& home, const std::string& wanted);

// Takes what own_part_of gave. The folder goes too if that leaves it empty. Returns whether it went.
bool remove_run(const RunLocation& run);

}  // namespace stallwatch
