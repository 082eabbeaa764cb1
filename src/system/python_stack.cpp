#include "system/python_stack.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <span>

#include "system/machine.hpp"

namespace stallwatch {
namespace {

// These offsets are the same in every supported version.
constexpr int kObjectType = 8;
constexpr int kObjectLength = 16;
constexpr int kBytesData = 32;
constexpr int kTextState = 32;
constexpr std::uint8_t kFirstMarkerOwner = 3;
constexpr std::uint32_t kSuspends = 0x20 | 0x80 | 0x200;  // These flags mark generators and coroutines.

constexpr std::size_t kFrameBytes = 104;
constexpr std::size_t kCodeBytes = 144;
constexpr std::size_t kMostCodes = 2048;

template <class T>
T field(const std::byte* object, int offset) {
  T value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

// Caches a page of frames. A caller's frame is usually just below its callee's, so one read covers many frames.
class FrameWindow {
 public:
  explicit FrameWindow(int pid) : pid_(pid) {}

  const std::byte* at(std::uint64_t frame) {
    if (frame < begin_ || frame - begin_ + kFrameBytes > size_) {
      begin_ = frame & ~(kPage - 1);
      size_ = frame - begin_ + kFrameBytes;
      if (!read_process_memory(pid_, begin_, std::span(bytes_).first(size_))) return nullptr;
    }
    return bytes_.data() + (frame - begin_);
  }

 private:
  static constexpr std::uint64_t kPage = 4096;
  int pid_;
  std::uint64_t begin_ = 0;
  std::uint64_t size_ = 0;
  std::array<std::byte, kPage + kFrameBytes> bytes_;
};

}  // namespace

std::optional<std::string> PythonStackReader::read_bytes(std::uint64_t address, std::uint64_t size) const {
  constexpr std::uint64_t kLongest = 1 << 16;
  std::string bytes(std::min(size, kLongest), '\0');
  return read_process_memory(pid_, address, std::as_writable_bytes(std::span(bytes))) ? std::optional(bytes)
                                                                                      : std::nullopt;
}

std::optional<std::uint64_t> PythonStackReader::read_word(std::uint64_t address) const {
  std::uint64_t word = 0;
  return read_process_memory(pid_, address, std::as_writable_bytes(std::span(&word, 1))) ? std::optional(word)
                                                                                         : std::nullopt;
}

std::optional<std::string> PythonStackReader::read_text(std::uint64_t address) const {
  constexpr std::uint64_t kLongest = 1024;
  std::array<std::byte, kTextState + 4> header{};
  if (!read_process_memory(pid_, address, header)) return std::nullopt;
  const auto state = field<std::uint32_t>(header.data(), kTextState);
  const std::size_t width = (state >> 2) & 7;
  const bool is_compact = (state & 0x20) != 0;
  const bool is_ascii = (state & 0x40) != 0;
  if (!is_compact || (width != 1 && width != 2 && width != 4)) return "?";
  const std::uint64_t length = std::min(field<std::uint64_t>(header.data(), kObjectLength), kLongest);
  auto units = read_bytes(address + (is_ascii ? layout_->ascii_text : layout_->wide_text), length * width);
  if (!units || is_ascii) return units;
  std::u32string points(length, U'\0');
  for (std::size_t i = 0; i < length; ++i) std::memcpy(&points[i], units->data() + (i * width), width);
  // Python stores a file name that is not valid UTF-8 with lone surrogates.
  std::ranges::replace_if(
      points, [](char32_t point) { return (point >= 0xd800 && point < 0xe000) || point > 0x10ffff; }, U'\ufffd');
  return std::filesystem::path(points).string();
}

std::optional<std::vector<PythonStackReader::RawFrame>> PythonStackReader::walk(std::uint64_t thread_state) {
  const PythonLayout& layout = *layout_;
  auto next = read_word(thread_state + layout.thread_frame);
  if (next && layout.cframe_frame >= 0) next = read_word(*next + layout.cframe_frame);
  if (!next) return std::nullopt;
  std::vector<RawFrame> frames;
  FrameWindow window(pid_);
  for (std::size_t depth = 0; *next != 0 && depth < kDeepest; ++depth) {
    const std::byte* frame = window.at(*next);
    if (frame == nullptr) return std::nullopt;
    next = field<std::uint64_t>(frame, layout.frame_previous);
    if (layout.frame_owner >= 0 && field<std::uint8_t>(frame, layout.frame_owner) >= kFirstMarkerOwner) continue;
    // Python 3.14 and later keep tag bits in this pointer.
    const std::uint64_t code = field<std::uint64_t>(frame, layout.frame_code) & ~std::uint64_t{3};
    const std::int64_t instruction =
        layout.code_instructions < 0 ? field<std::int32_t>(frame, layout.frame_instruction)
                                     : static_cast<std::int64_t>(field<std::uint64_t>(frame, layout.frame_instruction) -
                                                                 code - layout.code_instructions) /
                                           2;
    frames.push_back({.code = code, .instruction = std::min<std::int64_t>(instruction, INT32_MAX)});
  }
  has_cut_the_last_ = *next != 0;
  return frames;
}

const PythonStackReader::Code* PythonStackReader::code_at(std::uint64_t address, const std::byte* header) {
  if (field<std::uint64_t>(header, kObjectType) != code_type_) return nullptr;
  const auto file = field<std::uint64_t>(header, layout_->code_file);
  const auto name = field<std::uint64_t>(header, layout_->code_name);
  const auto table = field<std::uint64_t>(header, layout_->code_line_table);
  const std::array<std::uint64_t, 4> identity{file, name, table,
                                              field<std::uint32_t>(header, layout_->code_first_line)};
  if (const auto known = codes_.find(address); known != codes_.end() && known->second.identity == identity)
    return &known->second;

  const auto file_text = read_text(file);
  const auto name_text = read_text(name);
  const auto table_bytes = read_word(table + kObjectLength).and_then([&](std::uint64_t size) {
    return read_bytes(table + kBytesData, size);
  });
  if (!file_text || !name_text || !table_bytes) return nullptr;
  if (codes_.size() >= kMostCodes) codes_.clear();
  return &(
      codes_[address] = {.identity = identity, .file = *file_text, .function = *name_text, .line_table = *table_bytes});
}

std::optional<Stack> PythonStackReader::read(std::uint64_t thread_state, std::vector<RawFrame>* raw) {
  const auto frames = walk(thread_state);
  if (!frames) return std::nullopt;
  std::vector<std::uint64_t> addresses(frames->size());
  std::ranges::transform(*frames, addresses.begin(), &RawFrame::code);
  std::vector<std::byte> headers(addresses.size() * kCodeBytes);
  if (!gather_process_memory(pid_, addresses, headers)) return std::nullopt;
  // A generator that yields during the walk loses its link to its caller, so the stack would be incomplete.
  if (!frames->empty() &&
      (field<std::uint32_t>(&headers[headers.size() - kCodeBytes], layout_->code_flags) & kSuspends) != 0 &&
      frames->size() < kDeepest / 2) {
    return std::nullopt;
  }

  Stack stack;
  for (const std::byte* header = headers.data(); const RawFrame& frame : *frames) {
    const Code* code = code_at(frame.code, header);
    if (code == nullptr) return std::nullopt;
    stack.push_back({.file = code->file,
                     .line = field<std::int32_t>(header, layout_->code_first_line) +
                             line_offset(layout_->minor_version, code->line_table, frame.instruction),
                     .function = code->function});
    header += kCodeBytes;
  }
  if (raw != nullptr) *raw = *frames;
  return stack;
}

}  // namespace stallwatch
