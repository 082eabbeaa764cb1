#include "store/block.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <xxhash.h>
#include <zstd.h>

#include <array>
#include <bit>
#include <cstring>
#include <format>

#include "base/error.hpp"
#include "base/files.hpp"

namespace stallwatch {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint32_t kLargestPayload = 64 << 20;

struct FileHeader {
  std::array<char, 8> magic{'S', 'T', 'A', 'L', 'L', 'W', 'C', 'H'};
  std::uint32_t version = kFormatVersion;
  std::uint32_t check = 0;
};

struct BlockHeader {
  std::array<char, 4> magic{'\xb7', 'S', 'W', 'B'};
  BlockKind kind{};
  std::uint8_t level = 0;
  std::uint16_t reserved = 0;
  std::uint32_t stored_size = 0;
  std::uint32_t payload_size = 0;
  Nanos begin_ns = 0;
  Nanos end_ns = 0;
  std::uint32_t stored_check = 0;
  std::uint32_t check = 0;
};
static_assert(sizeof(FileHeader) == 16 && sizeof(BlockHeader) == 40);

std::uint32_t checksum(std::string_view bytes) {
  return static_cast<std::uint32_t>(XXH3_64bits(bytes.data(), bytes.size()));
}

template <class Header>
std::uint32_t check_of(const Header& header) {
  return checksum({reinterpret_cast<const char*>(&header), offsetof(Header, check)});
}

template <class Header>
std::optional<Header> header_at(std::string_view bytes) {
  Header header;
  if (bytes.size() < sizeof header) return std::nullopt;
  bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (header.magic != Header{}.magic || header.check != check_of(header)) return std::nullopt;
  return header;
}

std::optional<Block> block_at(std::string_view bytes) {
  const auto header = header_at<BlockHeader>(bytes);
  if (!header) return std::nullopt;
  const std::string_view stored = bytes.substr(sizeof *header, header->stored_size);
  if (stored.size() != header->stored_size || checksum(stored) != header->stored_check) {
    return std::nullopt;
  }
  return Block{
      .label = {.kind = header->kind, .level = header->level, .begin_ns = header->begin_ns, .end_ns = header->end_ns},
      .stored = stored,
      .payload_size = header->payload_size};
}

Descriptor open_for_reading(const std::filesystem::path& path) {
  Descriptor file = open_to_read(path);
  if (!file) throw system_failure("cannot read " + path.string());
  return file;
}

Mapping map_whole(const Descriptor& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return {file, 0, static_cast<std::size_t>(status.st_size), PROT_READ};
}

}  // namespace

BlockWriter::BlockWriter(const std::filesystem::path& path)
    : path_(path), file_(open_to_append(path)), compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (size() > 0) return;
  FileHeader header;
  header.check = check_of(header);
  write_all(file_, {reinterpret_cast<const char*>(&header), sizeof header}, path_);
}

void BlockWriter::mark_live() { flock(file_.get(), LOCK_EX); }

std::int64_t BlockWriter::size() const { return lseek(file_.get(), 0, SEEK_END); }

void BlockWriter::append(const BlockLabel& label, std::string_view payload) {
  buffer_.resize(std::max(buffer_.size(), sizeof(BlockHeader) + ZSTD_compressBound(payload.size())));
  char* stored = buffer_.data() + sizeof(BlockHeader);
  const std::size_t size = ZSTD_compressCCtx(compressor_.get(), stored, buffer_.size() - sizeof(BlockHeader),
                                             payload.data(), payload.size(), label.kind == BlockKind::detail ? 1 : 6);
  if (ZSTD_isError(size) != 0) throw Error(std::format("cannot compress a block: {}", ZSTD_getErrorName(size)));
  BlockHeader header{.kind = label.kind,
                     .level = label.level,
                     .stored_size = static_cast<std::uint32_t>(size),
                     .payload_size = static_cast<std::uint32_t>(payload.size()),
                     .begin_ns = label.begin_ns,
                     .end_ns = label.end_ns,
                     .stored_check = checksum({stored, size})};
  header.check = check_of(header);
  std::memcpy(buffer_.data(), &header, sizeof header);
  write_all(file_, {buffer_.data(), sizeof header + size}, path_);
}

std::optional<std::string> Block::payload() const {
  if (payload_size > kLargestPayload) return std::nullopt;
  thread_local const std::shared_ptr<ZSTD_DCtx> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  std::string bytes(payload_size, '\0');
  if (ZSTD_decompressDCtx(context.get(), bytes.data(), bytes.size(), stored.data(), stored.size()) != bytes.size()) {
    return std::nullopt;
  }
  return bytes;
}

Scan scan_blocks(std::string_view bytes) {
  static constexpr BlockHeader kBlank;
  Scan scan;
  std::size_t at = 0;
  if (const auto header = header_at<FileHeader>(bytes)) {
    scan.version = header->version;
    at = sizeof *header;
  }
  while (at < bytes.size()) {
    if (const auto block = block_at(bytes.substr(at))) {
      scan.blocks.push_back(*block);
      at += sizeof(BlockHeader) + block->stored.size();
      continue;
    }
    const std::size_t next = std::min(bytes.find(kBlank.magic.data(), at + 1, kBlank.magic.size()), bytes.size());
    if (scan.damage.empty() || scan.damage.back().end != at) scan.damage.push_back({.begin = at});
    at = scan.damage.back().end = next;
  }
  return scan;
}

void check_version(const std::filesystem::path& path, const Scan& scan) {
  if (!scan.version || *scan.version <= kFormatVersion) return;
  throw bad_input(std::format("{} has format version {}, but this stallwatch reads only up to {}. Upgrade stallwatch",
                              path.string(), *scan.version, kFormatVersion));
}

bool is_live(const Descriptor& file) {
  const bool is_held = flock(file.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  flock(file.get(), LOCK_UN);
  return is_held;
}

BlockFile::BlockFile(const std::filesystem::path& path) {
  const Descriptor file = open_for_reading(path);
  // Check this before reading: a file that was not live then is complete now.
  live_ = stallwatch::is_live(file);
  mapping_ = map_whole(file);
  scan_ = scan_blocks(mapping_.bytes());
  check_version(path, scan_);
}

std::optional<std::string> read_first_payload(const std::filesystem::path& path, BlockKind kind) {
  const Mapping mapping = map_whole(open_for_reading(path));
  if (mapping.bytes().size() < sizeof(FileHeader)) return std::nullopt;
  const auto block = block_at(mapping.bytes().substr(sizeof(FileHeader)));
  return block && block->label.kind == kind ? block->payload() : std::nullopt;
}

}  // namespace stallwatch
