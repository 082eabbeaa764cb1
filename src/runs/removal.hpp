// Removes runs. It deletes only files that stallwatch wrote, and never follows a symlink.
#pragma once

#include "runs/folder.hpp"

namespace stallwatch {

// Returns the run with only the summaries that stallwatch wrote. Throws bad_input if there are none, or if its folder
// is a symlink.
RunLocation own_part_of(const RunLocation& run);

// Finds a run by its full name, or by a path that contains a slash. Throws bad_input if there is no such run, or as
// own_part_of does.
RunLocation find_run_exactly(const std::filesystem::path& home, const std::string& wanted);

// Removes a run returned by own_part_of, and its folder if that is then empty. Returns whether the folder was removed.
bool remove_run(const RunLocation& run);

}  // namespace stallwatch
