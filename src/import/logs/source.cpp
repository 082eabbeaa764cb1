#include "import/logs/source.hpp"

#include <algorithm>
#include <format>
#include <ranges>
#include <utility>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch::logs {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kPiece = 1 << 20;
constexpr std::size_t kLargestDocument = 512 << 20;

Descriptor open_log(const fs::path& path) {
  Descriptor file = open_to_read(path);
  if (!file) throw bad_input(system_failure("cannot be opened").what());
  return file;
}

std::string edges_of(const Descriptor& file, std::size_t end) {
  const std::size_t size = std::min<std::size_t>(end, 512);
  return file.read_at(0, size) + file.read_at(end - size, size);
}

// The final state, beside the checkpoints, is the latest.
std::int64_t checkpoint_of(const fs::path& state) {
  const std::string folder = state.parent_path().filename();
  return folder.starts_with("checkpoint-") ? parse_integer(folder.substr(folder.find('-') + 1)).value_or(0) : INT64_MAX;
}

}  // namespace

void Source::forget() {
  for (File& file : files_) file = {.path = file.path};
  log = {};
}

void Source::add(const fs::path& file) {
  if (format_ == Format::trainer_state && !files_.empty()) {
    if (checkpoint_of(file) <= checkpoint_of(path())) return;
    files_.clear();
  }
  files_.push_back({.path = file});
}

// Returns false if the file has been rewritten.
bool Source::read_file(File& file, bool is_last, const Progress& progress) {
  std::error_code is_gone;
  const auto as_of = fs::last_write_time(file.path, is_gone);
  const std::size_t size = fs::file_size(file.path, is_gone);
  const bool is_as_it_was = as_of == file.read_as_of && size == file.read_at_size;
  if (is_gone || (is_as_it_was && (!is_last || file.offset == size))) return true;
  const Descriptor opened = open_log(file.path);
  const bool is_whole = format_ == Format::trainer_state || format_ == Format::json_array;
  if (is_whole && size > kLargestDocument)
    throw bad_input(std::format("is larger than {} MiB", kLargestDocument >> 20));
  // A document that lacks its closing bracket is still being saved.
  const char closing = format_ == Format::json_array ? ']' : '}';
  if (is_whole && !is_last && !trim(opened.read_at(size - std::min<std::size_t>(size, 8), 8)).ends_with(closing))
    return true;
  if (is_whole ? file.reader || !log.metrics.empty() : edges_of(opened, file.offset) != file.edges) return false;
  if (!file.reader) {
    const std::string head = opened.read_at(0, kHeadSize);
    file.offset = format_ == Format::events ? 0 : byte_order_mark_size(head);
    file.reader = format_ == Format::events ? read_event_file(log)
                  : is_whole                ? read_json_document(log, counts_rows_)
                  : format_ == Format::json_lines
                      ? read_json_lines(log, counts_rows_)
                      : read_table(log, std::string_view(head).substr(file.offset), counts_rows_);
  }
  for (std::size_t piece = is_whole ? size : kPiece; file.reader;) {
    const std::string bytes = opened.read_at(file.offset, std::min(piece, size - std::min(size, file.offset)));
    const bool is_at_end = file.offset + bytes.size() >= size || bytes.empty();
    const std::size_t used = file.reader->take(bytes, is_last && is_at_end);
    file.offset += used;
    progress(file.path, file.offset);
    if (is_at_end) break;
    if (used == 0) piece *= 2;
    if (piece > kLongestRecord)
      throw bad_input(
          std::format("has a line at byte {} that is longer than {} MiB", file.offset, kLongestRecord >> 20));
  }
  file.edges = edges_of(opened, file.offset);
  file.read_as_of = as_of;
  file.read_at_size = size;
  return true;
}

void Source::read(bool is_last, const Progress& progress) {
  for (;; forget()) {
    try {
      if (std::ranges::all_of(files_, [&](File& file) { return read_file(file, is_last, progress); })) break;
    } catch (const EpochsRepeat&) {
      if (std::exchange(counts_rows_, true)) break;
    }
  }
  if (counts_rows_) log.remarks["no step column and several rows per epoch, so each row counts as a step"];
}

}  // namespace stallwatch::logs
