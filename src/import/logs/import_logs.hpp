// Makes a run of the logs among some files and folders.
#pragma once

#include <expected>

#include "import/importer.hpp"
#include "import/logs/finder.hpp"

namespace stallwatch::logs {

// Returns the run's folder. If there is no log, it makes no run and returns why each file was rejected.
std::expected<std::filesystem::path, Rejections> import_logs(const std::filesystem::path& home, const Import& import);

// Returns a line for each rejected file that the user may have meant to import, up to a screenful. Files that are
// plainly something else, such as a config.json found in a folder, are left out.
std::vector<std::string> describe_rejections(const Rejections& rejections, const Import& import);

}  // namespace stallwatch::logs
