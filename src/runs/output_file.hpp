// Stores a job's captured output as plain text of bounded size, keeping its start and its end.
//
// A file that would exceed the cap is replaced by its first kOutputHead bytes, a line that counts the omitted bytes,
// and its latest bytes. Offsets count every byte ever written, so a reader or a mirror can continue across the gap.
#pragma once

#include <filesystem>
#include <string>

#include "base/descriptor.hpp"

namespace stallwatch {

inline constexpr std::size_t kOutputCap = std::size_t{32} << 20;
inline constexpr std::size_t kOutputHead = std::size_t{4} << 20;
inline constexpr std::size_t kOutputTail = std::size_t{12} << 20;  // At least this much of the end is kept.

// Appends to an output file. Every method throws Error if writing fails.
class OutputWriter {
 public:
  // Creates the file, readable only by its owner, or opens it for appending.
  explicit OutputWriter(std::filesystem::path path);

  // Tells readers that the file is still growing, for as long as this writer exists.
  void mark_live();
  void append(std::string_view bytes);
  // Records a gap up to `offset`. A mirror calls this when the original has omitted those bytes.
  void skip_to(std::size_t offset);
  [[nodiscard]] int descriptor() const { return file_.get(); }

 private:
  void restart_tail_at(std::size_t offset);

  std::filesystem::path path_;
  Descriptor file_;
  bool is_live_ = false;
};

struct OutputPiece {
  std::size_t offset = 0;  // This is past the requested offset if bytes were omitted there.
  std::string bytes;
  std::size_t left = 0;  // How many bytes follow this piece.
};

// These two functions treat a missing file as empty.
OutputPiece read_output(const std::filesystem::path& path, std::size_t offset, std::size_t most);
std::size_t output_end(const std::filesystem::path& path);

// Returns the line that stands in for omitted bytes. Readers parse it, so it is part of the stored format.
std::string gap_notice(std::size_t bytes, std::string_view why);

// Reads an output file as it grows.
class OutputReader {
 public:
  explicit OutputReader(std::filesystem::path path) : path_(std::move(path)) {}

  // Returns the next bytes, with a notice for any that were omitted, or an empty string if there are none yet.
  std::string next();

 private:
  std::filesystem::path path_;
  std::size_t offset_ = 0;
};

}  // namespace stallwatch
