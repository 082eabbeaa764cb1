// Makes a run from other tools' logs or profiler traces.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace stallwatch {

struct Import {
  // These are files, or folders to search.
  std::vector<std::filesystem::path> paths;
  // If this is empty, the run is named after the first path.
  std::string name;
  std::optional<double> usd_per_hour;
  std::optional<std::int64_t> total_steps;
  std::function<void(const std::string&)> warn;
  std::function<void(const std::filesystem::path&, std::size_t bytes)> progress;
  // If this is set, logs are followed as they grow. It is called between reads, sleeps, and returns whether to
  // continue. The folder is empty until there is a run.
  std::function<bool(const std::filesystem::path& folder)> keep_following;
};

std::string name_for(const Import& import);

// Returns the run's folder. Throws bad_input, and leaves nothing behind, if none of it can be used.
std::filesystem::path import_files(const std::filesystem::path& home, const Import& import);

}  // namespace stallwatch
