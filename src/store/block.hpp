// The framing of run files: checksummed, compressed blocks. docs/run-format.md is the specification.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"
#include "events/event.hpp"

struct ZSTD_CCtx_s;

namespace stallwatch {

inline constexpr std::uint32_t kFormatVersion = 1;

enum class BlockKind : std::uint8_t {
  start = 1,
  interval = 2,
  log = 3,
  points = 4,
  ending = 5,
  detail = 6,
  stacks = 7,
  slices = 8,
  curve = 9,
  bookmark = 10,
  profile = 11,
  trace_events = 12,
  trace_end = 13
};

struct BlockLabel {
  BlockKind kind{};
  std::uint8_t level = 0;  // An interval has level 0 as recorded, and a higher level if it is a roll-up.
  Nanos begin_ns = 0;
  Nanos end_ns = 0;
};

class BlockWriter {
 public:
  // Creates the file, readable only by its owner, or opens it for appending. This and append throw Error.
  explicit BlockWriter(const std::filesystem::path& path);

  void append(const BlockLabel& label, std::string_view payload);
  // Tells readers that the file is still growing, for as long as this process lives.
  void mark_live();
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] int descriptor() const { return file_.get(); }

 private:
  std::filesystem::path path_;
  Descriptor file_;
  std::shared_ptr<ZSTD_CCtx_s> compressor_;
  std::string buffer_;
};

struct Block {
  BlockLabel label;
  std::string_view stored;
  std::uint32_t payload_size = 0;

  [[nodiscard]] std::optional<std::string> payload() const;
};

struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

struct Scan {
  std::optional<std::uint32_t> version;  // This is empty if the file's header is truncated or damaged.
  std::vector<Block> blocks;             // These are complete and verified, and point into the scanned bytes.
  std::vector<ByteRange> damage;
};

// Finds every valid block, resynchronizing after damage.
Scan scan_blocks(std::string_view bytes);

// Throws bad_input if the file has a newer format version.
void check_version(const std::filesystem::path& path, const Scan& scan);

// Returns whether the file's writer is still running.
bool is_live(const Descriptor& file);

// A run file opened for reading. The constructor throws Error if the file has a newer format version.
class BlockFile {
 public:
  explicit BlockFile(const std::filesystem::path& path);

  [[nodiscard]] const Scan& scan() const { return scan_; }
  [[nodiscard]] std::size_t size() const { return mapping_.bytes().size(); }
  [[nodiscard]] bool is_live() const { return live_; }

 private:
  Mapping mapping_;
  Scan scan_;
  bool live_ = false;
};

// Reads only the first block, which is enough for listings.
std::optional<std::string> read_first_payload(const std::filesystem::path& path, BlockKind kind);

}  // namespace stallwatch
