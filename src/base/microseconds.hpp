// Parses a time in Chrome's trace format.
#pragma once

#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stallwatch {

// This bound keeps sums of nanoseconds from overflowing.
inline constexpr std::int64_t kLatestMicrosecond = 4'000'000'000'000'000;

// Returns nanoseconds. It uses integers where it can, since a double cannot hold a Unix time in nanoseconds.
inline std::optional<std::int64_t> parse_microseconds(std::string_view text) {
  std::int64_t time = 0;
  const char* next = std::from_chars(text.begin(), text.end(), time).ptr;
  if (time > 0 && time < kLatestMicrosecond) {
    next += next != text.end() && *next == '.' ? 1 : 0;
    const auto is_at_digit = [&] { return next != text.end() && *next >= '0' && *next <= '9'; };
    for (int place = 0; place < 3; ++place) time = (10 * time) + (is_at_digit() ? *next++ - '0' : 0);
    while (is_at_digit()) ++next;
    if (next == text.end()) return time;
  }
  double value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ptr != text.end() || text.empty() ||
      !(std::abs(value) < kLatestMicrosecond))
    return std::nullopt;
  return std::llround(value * 1000);
}

}  // namespace stallwatch
