// What the views are made of. Text reaches the screen only through `label` and `styled`, which make it printable.
#pragma once

#include <deque>
#include <ftxui/dom/elements.hpp>

#include "dashboard/frame.hpp"
#include "view/terminal.hpp"

namespace stallwatch::dashboard {

using ftxui::Color;
using ftxui::Element;
using ftxui::Elements;

// The terminal's own colours, which suit its background.
inline constexpr std::array kColours{Color::Blue, Color::Magenta, Color::Green, Color::Cyan, Color::Red, Color::Yellow};
inline constexpr Style kInked{.colour = true};
// From this width on, a view has two columns.
inline constexpr int kWide = 140;

// Where a frame's parts are, once it has been laid out.
class Marks {
 public:
  Element mark(Element element, Target::Kind kind, std::string name = "");
  [[nodiscard]] std::vector<Target> targets() const;

  int most_scroll = 0;

 private:
  std::deque<std::pair<Target, ftxui::Box>> marks_;
};

Element label(std::string_view text);
// Padded or cut to that width.
Element label(std::string_view text, int width);
Element paragraph(std::string_view text, int width, int most_rows);
// Lines in the inks of view/terminal.hpp.
Elements styled(const Lines& lines);
Element heading(std::string_view text);
// Red when nearly full, if that is a danger.
Element bar(double share, int width, bool is_a_limit = false);
Element sized(Element element, Size size);

// The rows from `scroll` on that fit, with a word on those that do not.
Element scrolled(Elements rows, int scroll, int height, Marks& marks);

std::string format_value(double value);
// As a clock has it, since it is read again and again.
std::string format_clock(double seconds);

}  // namespace stallwatch::dashboard
