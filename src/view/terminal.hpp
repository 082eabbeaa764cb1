// Text laid out in a terminal's columns. Whatever passes through here is made printable.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stallwatch {

using Lines = std::vector<std::string>;

inline constexpr std::size_t kScreenWidth = 80;
inline constexpr std::size_t kLabelWidth = 12;

enum class Ink : std::uint8_t { bold = 1, dim = 2, red = 31, green = 32, yellow = 33, blue = 34, magenta = 35 };

struct Style {
  bool colour = false;

  [[nodiscard]] std::string operator()(Ink ink, const std::string& text) const;
};

std::size_t display_width(std::string_view text);

// Padded, or cut with an ellipsis, to exactly `width` columns.
std::string fit(std::string_view text, std::size_t width);

// At most `most` lines; the last ends in an ellipsis if words are left over.
Lines wrap(std::string_view text, std::size_t width, std::size_t most);

// Wraps `text` beside a label. Adds nothing if it is empty.
void add_labelled(Lines& lines, std::string_view label, const std::string& text, std::size_t most, Style style);

std::string join_lines(const Lines& lines);

}  // namespace stallwatch
