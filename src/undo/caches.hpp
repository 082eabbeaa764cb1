// The download and compile caches, where the files that a trial creates stay.
#pragma once

#include <filesystem>
#include <vector>

namespace stallwatch::undo {

class Caches {
 public:
  // Finds the caches from this process's environment.
  Caches();

  // `path` must be absolute, with no symbolic link before its last part.
  [[nodiscard]] bool contains(const std::filesystem::path& path) const;

 private:
  std::vector<std::filesystem::path> folders_;
};

bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace stallwatch::undo
