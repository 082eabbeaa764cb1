#include "view/terminal.hpp"

#include <format>

#include "base/text.hpp"

namespace stallwatch {

std::string Style::operator()(Ink ink, const std::string& text) const {
  return colour && !text.empty() ? std::format("\x1b[{}m{}\x1b[0m", static_cast<int>(ink), text) : text;
}

// std::format knows which characters are wide: the width is whatever it does not pad.
std::size_t display_width(std::string_view text) {
  const std::size_t room = (2 * text.size()) + 1;
  return room - (std::formatted_size("{:<{}}", text, room) - text.size());
}

std::string fit(std::string_view text, std::size_t width) {
  std::string shown = printable(text);
  if (display_width(shown) > width) shown = std::format("{:.{}}…", shown, width - 1);
  return std::format("{:<{}}", shown, width);
}

Lines wrap(std::string_view text, std::size_t width, std::size_t most) {
  const std::string safe = printable(text);
  Lines lines;
  for (const std::string_view word : split(safe, " ")) {
    const bool fits = !lines.empty() && display_width(lines.back()) + 1 + display_width(word) <= width;
    if (fits || lines.size() == most) {
      lines.back() += ' ' + std::string(word);
    } else {
      lines.emplace_back(word);
    }
    if (display_width(lines.back()) <= width) continue;
    lines.back() = fit(lines.back(), width);
    if (lines.size() == most) break;
  }
  return lines;
}

void add_labelled(Lines& lines, std::string_view label, const std::string& text, std::size_t most, Style style) {
  for (const std::string& line : wrap(text, kScreenWidth - kLabelWidth, most)) {
    lines.push_back(style(Ink::dim, std::format("  {:<{}}", label, kLabelWidth - 2)) + line);
    label = "";
  }
}

std::string join_lines(const Lines& lines) {
  std::string text;
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

}  // namespace stallwatch
