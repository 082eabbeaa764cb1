// A scene as the rows of a terminal. The same scene always gives the same frame.
#pragma once

#include "dashboard/scene.hpp"
#include "view/terminal.hpp"

namespace stallwatch::dashboard {

// Something that the mouse can point at.
struct Target {
  enum class Kind : std::uint8_t { run, tab, metric, chart };

  Kind kind{};
  std::string name;
  int left = 0;
  int right = 0;
  int top = 0;
  int bottom = 0;
};

enum class Paint : std::uint8_t { text, monochrome, colour };

struct Picture {
  Lines rows;
  std::vector<Target> targets;
  int most_scroll = 0;
};

Picture draw_frame(const Scene& scene, Paint paint);

}  // namespace stallwatch::dashboard
