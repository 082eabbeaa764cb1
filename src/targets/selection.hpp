// Selects which of the user's files are uploaded. docs/privacy.md has the rules.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runs/settings.hpp"

namespace stallwatch::targets {

struct Selection {
  std::vector<std::string> files;        // These are relative to the project, and sorted.
  std::vector<std::string> credentials;  // These were excluded. A folder's name ends with a slash.
};

// A stallwatch.toml in the home folder or above it serves every project, so this narrows the project to the repository
// or folder of `here`, unless `send` names specific paths. Throws bad_input if `here` is itself such a folder.
Target outside_home(Target target, const std::filesystem::path& here);

// Applies `send`, the ignore rules and the credential rules. Throws Error.
Selection select_files(const Target& target);

}  // namespace stallwatch::targets
