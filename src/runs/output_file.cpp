#include "runs/output_file.hpp"

#include <sys/file.h>

#include <format>

#include "base/files.hpp"
#include "base/text.hpp"
#include "store/layout.hpp"

namespace stallwatch {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNoticeStart = "\n[stallwatch: ";
constexpr std::string_view kOverTheCap = "over the size cap";

std::size_t size_of_file(const Descriptor& file) {
  return static_cast<std::size_t>(std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0));
}

// The layout of one version of the file. If it has no gap, its tail starts where its head ends.
struct OutputLayout {
  explicit OutputLayout(const fs::path& path) : file(open_to_read(path)), size(size_of_file(file)) {
    const std::string line = file.read_at(kOutputHead, 100);
    if (!line.starts_with(kNoticeStart)) return;
    const std::string_view rest = std::string_view(line).substr(kNoticeStart.size());
    const auto count = static_cast<std::size_t>(parse_integer(rest.substr(0, rest.find(' '))).value_or(0));
    const std::string notice = gap_notice(count, kOverTheCap);
    if (!line.starts_with(notice) || size < kOutputHead + notice.size()) return;
    tail_in_file += notice.size();
    tail_offset += count;
  }

  [[nodiscard]] std::size_t end() const { return size + tail_offset - tail_in_file; }

  Descriptor file;
  std::size_t size;
  std::size_t tail_in_file = kOutputHead;
  std::size_t tail_offset = kOutputHead;
};

}  // namespace

std::string gap_notice(std::size_t bytes, std::string_view why) {
  return std::format("{}{} bytes left out, {}]\n", kNoticeStart, bytes, why);
}

OutputWriter::OutputWriter(fs::path path) : path_(std::move(path)), file_(open_to_append(path_)) {}

void OutputWriter::mark_live() {
  is_live_ = true;
  flock(file_.get(), LOCK_EX | LOCK_NB);
}

void OutputWriter::append(std::string_view bytes) {
  constexpr std::size_t kMostAtOnce = 1 << 20;
  for (std::size_t at = 0; at < bytes.size(); at += kMostAtOnce) {
    const std::string_view piece = bytes.substr(at, kMostAtOnce);
    if (size_of_file(file_) + piece.size() > kOutputCap) {
      if (const std::size_t end = output_end(path_); end > kOutputHead + kOutputTail) {
        restart_tail_at(end - kOutputTail);
      } else {
        file_ = open_to_append(path_);  // The user has removed the file.
      }
    }
    write_all(file_, piece, path_);
  }
}

void OutputWriter::skip_to(std::size_t offset) {
  if (const std::size_t end = output_end(path_); offset > end && end >= kOutputHead) restart_tail_at(offset);
}

void OutputWriter::restart_tail_at(std::size_t offset) {
  const fs::path draft = draft_path(path_);
  const std::size_t end = std::max(output_end(path_), offset);
  try {
    Descriptor shorter = open_to_append(draft, O_TRUNC);
    if (is_live_) flock(shorter.get(), LOCK_EX | LOCK_NB);
    write_all(shorter, read_output(path_, 0, kOutputHead).bytes + gap_notice(offset - kOutputHead, kOverTheCap), path_);
    write_all(shorter, read_output(path_, offset, end - offset).bytes, path_);
    if (std::rename(draft.c_str(), path_.c_str()) != 0) throw system_failure("cannot write " + path_.string());
    file_ = std::move(shorter);
  } catch (const Error&) {
    // If the disk has no room for a second file, drop the old tail to make room.
    unlink(draft.c_str());
    if (ftruncate(file_.get(), kOutputHead) != 0) throw;
    write_all(file_, gap_notice(end - kOutputHead, kOverTheCap), path_);
  }
}

OutputPiece read_output(const fs::path& path, std::size_t offset, std::size_t most) {
  const OutputLayout layout(path);
  if (offset >= layout.end()) return {.offset = offset};
  const bool is_in_head = offset < kOutputHead;
  if (!is_in_head) offset = std::max(offset, layout.tail_offset);
  const std::size_t place = is_in_head ? offset : offset - layout.tail_offset + layout.tail_in_file;
  const std::size_t stop = is_in_head ? std::min(kOutputHead, layout.size) : layout.size;
  OutputPiece piece{.offset = offset, .bytes = layout.file.read_at(place, std::min(most, stop - place))};
  piece.left = layout.end() - offset - piece.bytes.size();
  return piece;
}

std::size_t output_end(const fs::path& path) { return OutputLayout(path).end(); }

std::string OutputReader::next() {
  const OutputPiece piece = read_output(path_, offset_, 1 << 18);
  const std::size_t gap = piece.offset - std::exchange(offset_, piece.offset + piece.bytes.size());
  return gap > 0 ? gap_notice(gap, kOverTheCap) + piece.bytes : piece.bytes;
}

}  // namespace stallwatch
