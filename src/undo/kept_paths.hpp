// The places where a trial's writes stay: download and compile caches, and what is not a file at all.
#pragma once

#include <filesystem>
#include <vector>

namespace stallwatch::undo {

class KeptPaths {
 public:
  // Finds the caches from this process's environment. `own` is the trial's folder.
  explicit KeptPaths(const std::filesystem::path& own);

  // `path` must be absolute, with no symbolic link before its last part.
  [[nodiscard]] bool contains(const std::filesystem::path& path) const;

 private:
  std::vector<std::filesystem::path> folders_;
};

bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace stallwatch::undo
