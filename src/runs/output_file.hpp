// A job's captured output on disk: plain text of a bounded size, which keeps its start and its end.
//
// A file that would pass the cap is replaced by its first kOutputHead bytes, a line that counts the bytes left out, and
// its latest bytes. Offsets count all that was ever written, so that a reader or a copy can go on across that.
#pragma once

#include <filesystem>
#include <string>

#include "base/descriptor.hpp"

namespace stallwatch {

inline constexpr std::size_t kOutputCap = std::size_t{32} << 20;
inline constexpr std::size_t kOutputHead = std::size_t{4} << 20;
inline constexpr std::size_t kOutputTail = std::size_t{12} << 20;  // at least this much of the end is kept

// Each function throws Error.
class OutputWriter {
 public:
  // Creates the file, private to its owner, or appends to it.
  explicit OutputWriter(std::filesystem::path path);

  // Tells readers that the file still grows, for as long as this is open.
  void mark_live();
  void append(std::string_view bytes);
  // For a copy whose original has left out what lies before `offset`.
  void skip_to(std::size_t offset);
  [[nodiscard]] int descriptor() const { return file_.get(); }

 private:
  void restart_tail_at(std::size_t offset);

  std::filesystem::path path_;
  Descriptor file_;
  bool is_live_ = false;
};

struct OutputPiece {
  std::size_t offset = 0;  // beyond the one that was asked for if bytes were left out there
  std::string bytes;
  std::size_t left = 0;  // how many follow
};

// Both take a missing file for an empty one.
OutputPiece read_output(const std::filesystem::path& path, std::size_t offset, std::size_t most);
std::size_t output_end(const std::filesystem::path& path);

// What stands in the text for bytes that are not there.
std::string gap_notice(std::size_t bytes, std::string_view why);

// Reads an output as it grows.
class OutputReader {
 public:
  explicit OutputReader(std::filesystem::path path) : path_(std::move(path)) {}

  // The next bytes, with a notice for any that were left out. Empty if there are none yet.
  std::string next();

 private:
  std::filesystem::path path_;
  std::size_t offset_ = 0;
};

}  // namespace stallwatch
