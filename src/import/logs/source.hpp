// Reads the files that make up one log as far as they go, and again as they grow.
#pragma once

#include <filesystem>
#include <functional>

#include "import/logs/format.hpp"
#include "import/logs/log.hpp"

namespace stallwatch::logs {

using Progress = std::function<void(const std::filesystem::path&, std::size_t bytes)>;

class Source {
 public:
  Source(Format format, std::string source_label) : label(std::move(source_label)), format_(format) {}

  // An event file continues the earlier ones. A trainer_state.json replaces that of an earlier checkpoint.
  void add(const std::filesystem::path& file);
  // Without `is_last`, an incomplete last record is left for the next call. Throws bad_input.
  void read(bool is_last, const Progress& progress);

  [[nodiscard]] const std::filesystem::path& path() const { return files_.back().path; }

  // The label is put before the name of a metric that another source also has.
  std::string label;
  Log log;

 private:
  struct File {
    std::filesystem::path path;
    std::unique_ptr<Reader> reader;
    std::size_t offset = 0;
    // The first and last bytes that were read show when the file has been rewritten.
    std::string edges;
    std::filesystem::file_time_type read_as_of;
    std::size_t read_at_size = 0;
  };

  void forget();
  bool read_file(File& file, bool is_last, const Progress& progress);

  Format format_;
  std::vector<File> files_;
  bool counts_rows_ = false;
};

}  // namespace stallwatch::logs
