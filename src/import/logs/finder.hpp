// Finds the logs among the files and folders that the user named, reads them, and remembers why it skipped the rest.
#pragma once

#include <set>

#include "import/logs/source.hpp"

namespace stallwatch::logs {

using Rejections = std::map<std::filesystem::path, Rejection>;

class Finder {
 public:
  explicit Finder(std::vector<std::filesystem::path> paths) : paths_(std::move(paths)) {}

  // Looks at the files that are new, or whose size has changed since they were rejected.
  void search();
  void read(bool is_last, const Progress& progress);

  // Returns the logs that have points, the most recently written first.
  [[nodiscard]] std::vector<Source*> sources() const;
  // Returns what was assumed about those logs, or skipped in them.
  [[nodiscard]] std::vector<std::string> remarks() const;
  // Returns every other file that was looked at, and each folder that could not be searched.
  [[nodiscard]] Rejections rejections() const;

 private:
  struct Found {
    std::unique_ptr<Source> source;
    std::filesystem::file_time_type written_at;
    std::string failure;
  };

  void search_folder(const std::filesystem::path& folder);
  void consider(const std::filesystem::path& file, const std::filesystem::path& top);

  std::vector<std::filesystem::path> paths_;
  std::map<std::pair<Format, std::filesystem::path>, Found> found_;
  std::set<std::filesystem::path> taken_;
  Rejections rejected_;
  std::map<std::filesystem::path, std::uintmax_t> sizes_when_rejected_;
};

}  // namespace stallwatch::logs
