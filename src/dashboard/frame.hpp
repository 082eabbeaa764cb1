// Draws the dashboard's state as the rows of a terminal. The same state always gives the same frame.
#pragma once

#include "dashboard/state.hpp"
#include "view/terminal.hpp"

namespace stallwatch::dashboard {

// A target is an area that responds to the mouse.
struct Target {
  enum class Kind : std::uint8_t { run, tab, metric, chart };

  Kind kind{};
  std::string name;
  int left = 0;
  int right = 0;
  int top = 0;
  int bottom = 0;
};

enum class ColourMode : std::uint8_t { text, monochrome, colour };

struct RenderedFrame {
  Lines rows;
  std::vector<Target> targets;
  int most_scroll = 0;
};

RenderedFrame draw_frame(const State& state, ColourMode mode);

}  // namespace stallwatch::dashboard
