// Finds the logs among the files and folders that the user named, and reads them.
#pragma once

#include <set>

#include "import/logs/source.hpp"

namespace stallwatch::logs {

class Finder {
 public:
  explicit Finder(std::vector<std::filesystem::path> paths) : paths_(std::move(paths)) {}

  // For files that are new, or have grown since they were passed over.
  void search();
  void read(bool is_last, const Progress& progress);

  // Those with points. The one that was written last comes first.
  [[nodiscard]] std::vector<Source*> sources() const;
  // What was assumed about them, or left out of them.
  [[nodiscard]] std::vector<std::string> remarks() const;
  // The files that were named, or look like traces, and are no logs.
  [[nodiscard]] std::vector<std::filesystem::path> others() const;

  std::map<std::filesystem::path, std::string> refusals;

 private:
  struct Found {
    std::unique_ptr<Source> source;
    std::filesystem::file_time_type written_at;
    bool has_failed = false;
  };

  void consider(const std::filesystem::path& file, const std::filesystem::path& top);

  std::vector<std::filesystem::path> paths_;
  std::map<std::pair<Format, std::filesystem::path>, Found> found_;
  std::set<std::filesystem::path> taken_;
  std::map<std::filesystem::path, std::uintmax_t> passed_over_;  // and their sizes then
};

}  // namespace stallwatch::logs
