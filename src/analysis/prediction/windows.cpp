#include "analysis/prediction/windows.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/units.hpp"

namespace stallwatch {
namespace {

constexpr double kMostOps = 40'000;
constexpr std::int64_t kWindows = 5;

// In ops of a replay. Events that become none still have to be read.
double effort_of(const Totals& interval) {
  std::int64_t cuts = 8 * interval.job.steps;
  for (const LinkTotals& link : interval.links) cuts += 2 * (link.puts + link.gets);
  for (const RangeTotals& range : interval.ranges) cuts += 2 * range.count;
  for (const LoopTotals& loop : interval.loops) cuts += loop.iterations;
  return static_cast<double>(std::min(cuts, 2 * interval.job.events)) + ratio(interval.job.events, 50) +
         (20 * seconds(interval.covered_ns));
}

double effort_of(std::span<const Totals> intervals) {
  double effort = 0;
  for (const Totals& interval : intervals) effort += effort_of(interval);
  return effort;
}

}  // namespace

std::span<const Totals> intervals_around(std::span<const Totals> intervals, TimeRange window) {
  return {std::ranges::upper_bound(intervals, window.from, {}, &Totals::end_ns),
          std::ranges::lower_bound(intervals, std::max(window.to, window.from + 1), {}, &Totals::begin_ns)};
}

std::vector<TimeRange> choose_windows(std::span<const Totals> steady, std::span<const TimeRange> covered) {
  const TimeRange all{.from = steady.front().begin_ns, .to = steady.back().end_ns};
  std::vector<TimeRange> usable;
  for (const TimeRange& range : covered) {
    const TimeRange part{.from = std::max(range.from, all.from), .to = std::min(range.to, all.to)};
    if (part.length() > 0) usable.push_back(part);
  }
  if (usable.empty() || (usable.size() == 1 && effort_of(steady) <= kMostOps)) return usable;

  std::vector<TimeRange> windows;
  const Nanos share = all.length() / kWindows;
  for (Nanos from = all.from; from + share <= all.to && share > 0; from += share) {
    const Nanos middle = from + (share / 2);
    const TimeRange& nearest = *std::ranges::min_element(usable, {}, [&](const TimeRange& range) {
      return std::abs(std::clamp(middle, range.from, range.to) - middle);
    });
    double rate = 0;  // the highest, since the window may fall into a burst
    for (const Totals& interval : intervals_around(steady, {.from = from, .to = from + share}))
      rate = std::max(rate, ratio(effort_of(interval), interval.covered_ns));
    const auto affordable = static_cast<Nanos>(std::min(ratio(kMostOps / kWindows, rate), static_cast<double>(share)));
    const Nanos length = std::min(affordable, nearest.length());
    const Nanos begin = std::clamp(middle - (length / 2), nearest.from, nearest.to - length);
    if (length > 0 && (windows.empty() || windows.back().to <= begin + 1))
      windows.push_back({.from = begin, .to = begin + length});
  }
  return windows;
}

}  // namespace stallwatch
