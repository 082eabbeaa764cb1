// Makes a run of other tools' files.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace stallwatch {

struct Import {
  std::vector<std::filesystem::path> paths;  // files, or folders of them
  std::string name;                          // empty: after the first path
  std::function<void(const std::string&)> warn;
  std::function<void(const std::filesystem::path&, std::size_t bytes)> progress;
};

// Returns the run's folder. Throws bad_input, and leaves nothing behind, if none of it can be used.
std::filesystem::path import_files(const std::filesystem::path& home, const Import& import);

}  // namespace stallwatch
