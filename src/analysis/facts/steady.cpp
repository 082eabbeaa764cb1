#include "analysis/facts/steady.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "analysis/facts/parts.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

// The stages that took an item, made a call or finished a step.
std::set<std::string> stages_at_work(const Totals& interval) {
  std::set<std::string> stages;
  for (const LinkTotals& link : interval.links) {
    if (link.gets > 0) stages.insert(link.stage);
  }
  for (const StageTotals& stage : interval.stages) {
    if (stage.calls + stage.steps > 0) stages.insert(stage.name);
  }
  return stages;
}

bool items_flow(const Totals& interval) {
  return !stages_at_work(interval).empty() ||
         std::ranges::any_of(interval.links, [](const LinkTotals& link) { return link.puts > 0; });
}

std::int64_t gets_in(const Totals& interval) {
  std::int64_t gets = 0;
  for (const LinkTotals& link : interval.links) gets += link.gets;
  return gets;
}

// A stage may load its model while those before it already fill their channels. One that starts when
// most of the time and the items have passed, such as a collector of results, is not waited for.
Intervals after_last_stage_starts(Intervals flow) {
  const auto all_gets = std::ranges::fold_left(flow | std::views::transform(gets_in), std::int64_t{0}, std::plus{});
  std::int64_t gets_before = 0;
  std::set<std::string> started;
  Intervals steady = flow;
  for (std::size_t i = 0; i < flow.size(); gets_before += gets_in(flow[i++])) {
    const bool most_items_remain = gets_before * 3 < all_gets && length(flow.subspan(i)) >= kSecond / 2;
    if (length(flow.subspan(i)) * 2 < length(flow) && !most_items_remain) break;
    const std::size_t before = started.size();
    started.merge(stages_at_work(flow[i]));
    if (started.size() > before) steady = flow.subspan(i);
  }
  return steady;
}

// With long items, a stretch that cuts one in two would give the wrong rate.
bool has_few_items(Intervals flow) {
  constexpr std::int64_t kEnough = 20;
  const Totals sum = sum_of(flow);
  return std::ranges::all_of(sum.links, [](const LinkTotals& link) { return link.gets < kEnough; }) &&
         std::ranges::all_of(sum.stages, [](const StageTotals& stage) { return stage.calls + stage.steps < kEnough; });
}

}  // namespace

Totals sum_of(Intervals intervals) {
  Totals sum;
  for (const Totals& interval : intervals) merge(sum, interval);
  return sum;
}

Intervals beside_profiles(Intervals intervals) {
  constexpr Nanos kNegligiblePart = 100;
  Nanos profiled_ns = 0;
  Intervals longest;
  for (std::size_t begin = 0, end = 0; end < intervals.size(); ++end) {
    profiled_ns += intervals[end].job.profiled_ns;
    if (intervals[end].job.profiled_ns > 0) begin = end + 1;
    if (const Intervals part = intervals.subspan(begin, end + 1 - begin); length(part) > length(longest))
      longest = part;
  }
  return profiled_ns * kNegligiblePart < length(intervals) || length(longest) < kShortestJudged ? intervals : longest;
}

Intervals after_imports(Intervals intervals) {
  std::size_t end = 0;
  Nanos imports_ns = 0;
  for (std::size_t at = 0; at < intervals.size(); ++at) {
    const Nanos own_ns = time_in_imports(intervals[at]);
    imports_ns += own_ns;
    // An import in the middle of the work does not make the work before it start-up.
    if (2 * own_ns > intervals[at].covered_ns && 2 * imports_ns > length(intervals.first(at + 1))) end = at + 1;
  }
  const Intervals rest = intervals.subspan(end);
  // What follows the imports may be only a pause between two of them, or the interpreter's exit.
  return length(rest) >= std::min(kSecond, length(intervals) / 3) ? rest : intervals;
}

Intervals serial_part(Intervals intervals, const Totals& whole) {
  constexpr std::size_t kEnoughToTrim = 6;
  constexpr int kLeastPartOfRun = 3;
  const auto call = std::ranges::max_element(
      whole.ranges, {}, [](const RangeTotals& range) { return range.is_call != 0 ? range.total_ns : 0; });
  const bool has_calls = call != whole.ranges.end() && call->is_call != 0 && !whole.links.empty() &&
                         call->total_ns * kLeastPartOfRun >= whole.covered_ns - time_in_imports(whole);
  if (whole.loops.empty() && !has_calls) return {};
  const auto goes_round = [&](const Totals& interval) {
    return whole.loops.empty() ? std::ranges::contains(interval.ranges, call->name, &RangeTotals::name)
                               : std::ranges::contains(interval.loops, whole.loops.front().name, &LoopTotals::name);
  };
  const Intervals part(std::ranges::find_if(intervals, goes_round),
                       std::ranges::find_last_if(intervals, goes_round).begin() + 1);
  if (part.size() < 2 ? !whole.links.empty() : std::ranges::any_of(part.subspan(1), gets_in)) return {};
  return part.size() >= kEnoughToTrim ? part.subspan(1, part.size() - 2) : part;
}

Intervals steady_part(Intervals intervals) {
  constexpr int kLeastPartOfRun = 5;
  constexpr std::size_t kEnoughToTrim = 4;
  const auto first = std::ranges::find_if(intervals, items_flow);
  if (first == intervals.end()) return intervals;
  const Intervals flow(first, std::ranges::find_last_if(intervals, items_flow).begin() + 1);
  const Nanos imports = time_in_imports(sum_of({intervals.begin(), first}));
  if (length(flow) * kLeastPartOfRun < length(intervals) - imports) return intervals;
  if (has_few_items(flow)) return flow;
  const Intervals steady = after_last_stage_starts(flow);
  // The first and last intervals hold a part of the start-up and of the drain.
  return steady.size() >= kEnoughToTrim ? steady.subspan(1, steady.size() - 2) : steady;
}

}  // namespace stallwatch
