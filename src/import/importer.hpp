// Makes a run of other tools' files.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace stallwatch {

struct Import {
  std::vector<std::filesystem::path> paths;  // files, or folders of them
  std::string name;                          // empty: after the first path
  std::optional<double> usd_per_hour;
  std::optional<std::int64_t> total_steps;
  std::function<void(const std::string&)> warn;
  std::function<void(const std::filesystem::path&, std::size_t bytes)> progress;
  // If given, logs are followed. It rests between looks, and says whether to go on. The folder is empty until there is
  // a run.
  std::function<bool(const std::filesystem::path& folder)> goes_on;
};

std::string name_for(const Import& import);

// Returns the run's folder. Throws bad_input, and leaves nothing behind, if none of it can be used.
std::filesystem::path import_files(const std::filesystem::path& home, const Import& import);

}  // namespace stallwatch
