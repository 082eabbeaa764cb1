// Provides the elements that views are built from. Text reaches the screen only through `label` and `styled`, which
// make it printable.
#pragma once

#include <deque>
#include <ftxui/dom/elements.hpp>

#include "dashboard/frame.hpp"
#include "view/terminal.hpp"

namespace stallwatch::dashboard {

using ftxui::Color;
using ftxui::Element;
using ftxui::Elements;

// These are the terminal's own colours, so they suit its background.
inline constexpr std::array kColours{Color::Blue, Color::Magenta, Color::Green, Color::Cyan, Color::Red, Color::Yellow};
inline constexpr Style kColoured{.colour = true};
// From this width on, a view has two columns.
inline constexpr int kWide = 140;

// Records where a frame's clickable parts are. The positions are known once the frame has been laid out.
class HitMap {
 public:
  Element mark(Element element, Target::Kind kind, std::string name = "");
  [[nodiscard]] std::vector<Target> targets() const;

  int most_scroll = 0;

 private:
  std::deque<std::pair<Target, ftxui::Box>> areas_;
};

Element label(std::string_view text);
// Pads or truncates the text to that width.
Element label(std::string_view text, int width);
Element paragraph(std::string_view text, int width, int most_rows);
// Converts lines that have the colour codes of view/terminal.hpp.
Elements styled(const Lines& lines);
Element heading(std::string_view text);
// With `is_a_limit`, the bar turns red when it is nearly full.
Element bar(double share, int width, bool is_a_limit = false);
Element sized(Element element, Size size);

// Shows the rows that fit from `scroll` on, and says how many there are.
Element scrolled(Elements rows, int scroll, int height, HitMap& hit_map);

std::string format_value(double value);
// Writes "1:02:03", whose width does not change from one frame to the next.
std::string format_clock(double seconds);

}  // namespace stallwatch::dashboard
