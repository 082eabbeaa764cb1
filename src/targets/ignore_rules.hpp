// Applies .gitignore and .stallwatchignore by asking git, so that the rules mean exactly what they mean there.
#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace stallwatch::targets {

// Returns the files and symlinks under `folder` that no rule excludes, relative to it. A folder's rules also apply in
// the clones and submodules inside it. As in git, .gitignore does not apply to a tracked file. Throws Error.
std::set<std::string> unignored_files(const std::filesystem::path& folder);

}  // namespace stallwatch::targets
