// Recognizes a log's format from its first bytes, whatever the file is called.
#pragma once

#include <cstdint>
#include <expected>
#include <filesystem>
#include <string>
#include <string_view>

namespace stallwatch::logs {

// This many bytes at the start of a file decide its format.
inline constexpr std::size_t kHeadSize = 256 << 10;

enum class Format : std::uint8_t { events, trainer_state, json_array, json_lines, table };

// Says why a file cannot be read as a log.
struct Rejection {
  enum class Kind : std::uint8_t {
    may_grow,   // More bytes may still make it a log.
    permanent,  // More bytes cannot help.
    profile,    // It may be a profiler's trace, which has its own importer.
    unrelated   // It is well formed, but is something else, such as a configuration.
  };

  std::string reason;  // This continues the file's name: "has a header but no rows".
  Kind kind = Kind::may_grow;
};

std::expected<Format, Rejection> find_format(const std::filesystem::path& file);

// Returns the length of the UTF-8 byte-order mark at the start of `head`, or 0.
inline std::size_t byte_order_mark_size(std::string_view head) { return head.starts_with("\xef\xbb\xbf") ? 3 : 0; }

}  // namespace stallwatch::logs
