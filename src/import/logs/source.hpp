// The files that make up one log, read as far as they go and again as they grow.
#pragma once

#include <filesystem>
#include <functional>

#include "import/logs/log.hpp"

namespace stallwatch::logs {

enum class Format : std::uint8_t { events, trainer_state, json_lines, table };

// Empty if it is no log, or too little of one is there to tell. Throws bad_input where more can be said.
std::optional<Format> find_format(const std::filesystem::path& file);

using Progress = std::function<void(const std::filesystem::path&, std::size_t bytes)>;

class Source {
 public:
  Source(Format format, std::string source_label) : label(std::move(source_label)), format_(format) {}

  // An event file goes on from those before it. A trainer's state takes the place of an earlier checkpoint's.
  void add(const std::filesystem::path& file);
  // With `is_last`, what is unfinished is not waited for. Throws bad_input.
  void read(bool is_last, const Progress& progress);

  [[nodiscard]] const std::filesystem::path& path() const { return files_.back().path; }

  std::string label;  // tells its metrics from another source's
  Log log;

 private:
  struct File {
    std::filesystem::path path;
    std::unique_ptr<Reader> reader;
    std::size_t offset = 0;
    std::string edges;  // the first and last bytes that were read, to notice when it is written anew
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
