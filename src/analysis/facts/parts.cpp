#include "analysis/facts/parts.hpp"

#include <algorithm>
#include <map>

#include "analysis/units.hpp"
#include "timeline/blame.hpp"

namespace stallwatch {

std::vector<Part> split_into_parts(const Totals& steady, const StageTotals& stage, const TimeSplit& time) {
  constexpr std::size_t kMostParts = 10;
  constexpr double kNoticeable = 0.005;
  const double working_ns = time.busy() * static_cast<double>(stage.replicas * steady.covered_ns);
  std::map<std::string, double> shares;
  double timed = 0;
  for (const RangeTotals& range : steady.ranges) {
    if (range.stage == stage.name) timed += shares[range.name] = ratio(range.self_ns, working_ns);
  }
  // A span that began before the stretch, or held a wait, can be longer than the working time.
  for (auto& [name, share] : shares) share /= std::max(timed, 1.0);

  std::map<std::string, double> sampled;
  double all_sampled = 0;
  for (const LineTotals& row : std::ranges::equal_range(steady.lines, stage.name, {}, &LineTotals::stage)) {
    if (shares.contains(row.part) || row.part == kImports) continue;
    sampled[name_part(row.file, row.line, row.function)] += static_cast<double>(row.weight_ns);
    all_sampled += static_cast<double>(row.weight_ns);
  }
  if (sampled.empty() && !shares.empty()) all_sampled = sampled["other"] = 1;
  for (const auto& [name, weight] : sampled) shares[name] += std::max(1 - timed, 0.0) * weight / all_sampled;

  std::vector<Part> parts;
  for (const auto& [name, share] : shares) {
    if (share >= kNoticeable) parts.push_back({.name = name, .share = share});
  }
  std::ranges::stable_sort(parts, std::greater{}, &Part::share);
  parts.resize(std::min(parts.size(), kMostParts));
  return parts;
}

bool parts_alternate(std::span<const Totals> intervals, const std::string& one, const std::string& other) {
  // Parts that run once, one after the other, share only the interval in which the first ends.
  constexpr std::ptrdiff_t kFewestShared = 2;
  const auto intervals_of = [&](const std::string& part) {
    const auto has_it = [&](const Totals& interval) {
      return std::ranges::contains(interval.ranges, part, &RangeTotals::name) ||
             std::ranges::any_of(interval.lines, [&](const LineTotals& row) {
               return row.part != kImports && name_part(row.file, row.line, row.function) == part;
             });
    };
    return std::pair{std::ranges::find_if(intervals, has_it), std::ranges::find_last_if(intervals, has_it).begin()};
  };
  const auto [first, last] = intervals_of(one);
  const auto [other_first, other_last] = intervals_of(other);
  return std::min(last, other_last) - std::max(first, other_first) + 1 >= kFewestShared;
}

Nanos time_in_imports(const Totals& totals) {
  Nanos time = 0;
  for (const LineTotals& row : totals.lines) time += row.part == kImports && row.stage == "main" ? row.weight_ns : 0;
  return std::min(time, totals.covered_ns);
}

std::optional<std::string> find_main_loop(const Totals& whole) {
  constexpr double kMuchOfTheRun = 0.3;
  constexpr double kNearlyAsLong = 0.7;
  if (whole.loops.empty()) return std::nullopt;
  const Nanos longest = std::ranges::max_element(whole.loops, {}, &LoopTotals::total_ns)->total_ns;
  if (ratio(longest, whole.covered_ns - time_in_imports(whole)) < kMuchOfTheRun) return std::nullopt;
  return std::ranges::max_element(whole.loops, {},
                                  [&](const LoopTotals& loop) {
                                    return ratio(loop.total_ns, longest) >= kNearlyAsLong ? loop.iterations : 0;
                                  })
      ->name;
}

}  // namespace stallwatch
