// Draws curves in braille dots. Each column of dots spans its minimum and maximum, so no spike is hidden.
#pragma once

#include "dashboard/parts.hpp"

namespace stallwatch::dashboard {

struct Plot {
  std::string label;
  const Curve* curve = nullptr;
  bool as_dots = false;
};

struct Axes {
  std::optional<StepRange> steps;
  bool is_log = false;
  double smoothing = 0;
  bool is_of_time = false;  // The steps are milliseconds, and the values start at 0.
};

inline Axes axes_of(const Controls& controls) {
  return {.steps = controls.zoom, .is_log = controls.is_log, .smoothing = controls.smoothing};
}

// Draws a legend above and the steps below. If `hit_map` is given, the plot's area is recorded in it.
Element draw_chart(const std::string& title, const std::vector<Plot>& plots, const Axes& axes, Size size,
                   HitMap* hit_map = nullptr);

Element draw_tracks(const std::string& title, const Tracks& tracks, Size size);

Element draw_sparkline(const Curve& curve, int width);

}  // namespace stallwatch::dashboard
