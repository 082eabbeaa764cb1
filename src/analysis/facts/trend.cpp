#include "analysis/facts/trend.hpp"

#include <algorithm>
#include <vector>

namespace stallwatch {
namespace {

using Levels = std::span<const Level>;

constexpr double kShortestWindow = 1.5;  // seconds
constexpr std::size_t kFewestLevels = 6;

Levels after(Levels levels, double share) {
  const double time = levels.front().time_s + (share * (levels.back().time_s - levels.front().time_s));
  return {std::ranges::lower_bound(levels, time, {}, &Level::time_s), levels.end()};
}

double highest(Levels levels) { return std::ranges::max(levels, {}, &Level::most).most; }
double slope(const Level& from, const Level& to) {
  return (to.least - from.least) / std::max((to.time_s - to.least_age_s) - (from.time_s - from.least_age_s), 1e-9);
}

// Across a long pause in the readings, a jump looks like an even rise.
bool is_read_throughout(Levels window) {
  const double longest = (window.back().time_s - window.front().time_s) / 3;
  const auto is_a_pause = [&](const Level& a, const Level& b) { return b.time_s - a.time_s > longest; };
  return std::ranges::adjacent_find(window, is_a_pause) == window.end();
}

// A sawtooth's floor is level and a warm-up's flattens out, so only floors that rise evenly count.
std::optional<double> rise_of_floors(Levels all, Levels window, std::size_t slices, double noticeable) {
  std::vector<Level> floors;
  std::vector<double> peaks;
  for (std::size_t slice = 0; slice < slices; ++slice) {
    const auto edge = [&](std::size_t at) {
      return at < slices ? after(window, static_cast<double>(at) / static_cast<double>(slices)).begin() : window.end();
    };
    const Levels part(edge(slice), edge(slice + 1));
    if (part.empty()) return std::nullopt;
    floors.push_back(std::ranges::min(part, {}, &Level::least));
    peaks.push_back(highest(part));
  }
  const double length = window.back().time_s - window.front().time_s;
  const double rate = slope(floors.front(), floors.back());
  const double each_slice = rate * length / static_cast<double>(slices);
  const bool each_rises = std::ranges::adjacent_find(floors, [&](const Level& a, const Level& b) {
                            return b.least - a.least < each_slice / 4;
                          }) == floors.end();
  const double early = slope(floors.front(), floors[slices / 2]);
  const double late = slope(floors[slices / 2], floors.back());
  // A curve looks the straighter, the less there is of it.
  const double flattening = 0.4 * length / (all.back().time_s - all.front().time_s);
  Level earliest_end = floors.back();
  earliest_end.least_age_s += earliest_end.doubt_s;
  const bool is_even = slope(floors[slices / 2], earliest_end) >= (1 - flattening) * early && early >= 0.4 * late;
  // One long tooth rises evenly too, but from a fall, and to no new height.
  const Levels before(std::ranges::lower_bound(all, floors.front().time_s - (length / 6), {}, &Level::time_s),
                      std::ranges::upper_bound(all, floors.front().time_s, {}, &Level::time_s));
  const bool is_higher = peaks.back() - highest(before) >= rate * length / 2;
  // A floor is at the start of its slice; the peak shows whether the growth went on after that.
  const bool goes_on = peaks.back() - peaks[slices - 2] >= each_slice / 2;
  return rate * length >= noticeable && each_rises && is_even && is_higher && goes_on ? std::optional(rate)
                                                                                      : std::nullopt;
}

}  // namespace

std::optional<Trend> find_trend(Levels levels, double noticeable) {
  if (levels.empty()) return std::nullopt;
  // A job frees its memory as it ends.
  const Levels tail = after(levels, 0.85);
  const double top = std::ranges::max(tail, {}, &Level::least).least;
  while (levels.back().least < top) levels = levels.first(levels.size() - 1);

  std::optional<Trend> trend;
  for (const double share : {1.0 / 3, 2.0 / 3}) {
    const Levels window = after(levels, share);
    if (window.size() < kFewestLevels || window.back().time_s - window.front().time_s < kShortestWindow) break;
    if (!is_read_throughout(window)) continue;
    trend = {.from_s = window.front().time_s, .to_s = window.back().time_s};
    // The last third alone may be one tooth, unless it has gone well past all before it.
    const bool is_short = share > 0.5;
    if (is_short && window[window.size() / 2].least <= highest(levels.first(levels.size() - window.size()))) break;
    for (const std::size_t slices : {6U, 3U}) {
      if (const auto rate =
              slices == 3 && is_short ? std::nullopt : rise_of_floors(levels, window, slices, noticeable)) {
        trend->per_s = *rate;
        return trend;
      }
    }
  }
  return trend;
}

}  // namespace stallwatch
