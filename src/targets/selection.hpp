// Which of the user's files go to another machine. docs/privacy.md has the rules.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runs/settings.hpp"

namespace stallwatch::targets {

struct Selection {
  std::vector<std::string> files;        // relative to the project, and sorted
  std::vector<std::string> credentials;  // those that were left out; a folder's name ends with a slash
};

// Settings that lie in the home folder or above it serve every project, so the project is then the repository or the
// folder that `here` is. That holds unless `send` picks particular paths. Throws bad_input if `here` is no project.
Target outside_home(Target target, const std::filesystem::path& here);

// Throws Error.
Selection select_files(const Target& target);

}  // namespace stallwatch::targets
