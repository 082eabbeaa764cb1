// .gitignore and .stallwatchignore, as git itself reads them.
#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace stallwatch::targets {

// The files and links under that folder that no rule leaves out, relative to it. The rules of a folder also hold in
// the clones and submodules inside it. As in git, .gitignore does not hold for a tracked file. Throws Error.
std::set<std::string> unignored_files(const std::filesystem::path& folder);

}  // namespace stallwatch::targets
