// Makes a run of the logs among some files and folders.
#pragma once

#include <optional>

#include "import/importer.hpp"

namespace stallwatch::logs {

// Returns the run's folder, or nothing if they may be profiles instead. Throws bad_input.
std::optional<std::filesystem::path> import_logs(const std::filesystem::path& home, const Import& import);

}  // namespace stallwatch::logs
