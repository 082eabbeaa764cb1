// Tells an amount that keeps growing from one that warms up, jumps or goes up and down.
#pragma once

#include <optional>
#include <span>

namespace stallwatch {

struct Level {
  double time_s = 0;
  double least = 0;
  double most = 0;
  double least_age_s = 0;  // how long before `time_s` it was least
  double doubt_s = 0;      // It may have been read this much earlier still.
};

struct Trend {
  double per_s = 0;  // 0: it does not keep growing
  double from_s = 0;
  double to_s = 0;
};

// Empty if there is too little to tell. Growth of under `noticeable` in all is none.
std::optional<Trend> find_trend(std::span<const Level> levels, double noticeable);

}  // namespace stallwatch
