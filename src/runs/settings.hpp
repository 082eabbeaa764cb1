// stallwatch.toml.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace stallwatch {

struct Job {
  std::filesystem::path folder;
  std::vector<std::string> options;  // of `run`
  std::vector<std::string> command;
};

// From the settings in that folder, or the nearest above it. Throws bad_input.
Job find_job(const std::filesystem::path& folder);

}  // namespace stallwatch
