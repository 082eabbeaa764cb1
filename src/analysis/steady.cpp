#include "analysis/steady.hpp"

#include <algorithm>
#include <ranges>
#include <set>

namespace stallwatch {
namespace {

using Intervals = std::span<const Totals>;

Nanos length(Intervals intervals) {
  return intervals.empty() ? 0 : intervals.back().end_ns - intervals.front().begin_ns;
}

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

// An item that was taken is worked on after that, so the flow lasts while a worker does.
bool items_flow(const Totals& interval) {
  return !stages_at_work(interval).empty() ||
         std::ranges::any_of(interval.links, [](const LinkTotals& link) { return link.puts > 0; });
}

// A stage may load its model while those before it already fill their channels.
Intervals after_last_stage_starts(Intervals flow) {
  std::set<std::string> started;
  Intervals steady = flow;
  for (std::size_t i = 0; i < flow.size() && length(flow.subspan(i)) * 2 >= length(flow); ++i) {
    const std::size_t before = started.size();
    started.merge(stages_at_work(flow[i]));
    if (started.size() > before) steady = flow.subspan(i);
  }
  return steady;
}

}  // namespace

Totals sum_of(Intervals intervals) {
  Totals sum;
  for (const Totals& interval : intervals) merge(sum, interval);
  return sum;
}

Intervals steady_part(Intervals intervals) {
  constexpr int kLeastPartOfRun = 5;
  constexpr std::size_t kEnoughToTrim = 6;
  const auto first = std::ranges::find_if(intervals, items_flow);
  if (first == intervals.end()) return intervals;
  const Intervals flow(first, std::ranges::find_last_if(intervals, items_flow).begin() + 1);
  if (length(flow) * kLeastPartOfRun < length(intervals)) return intervals;
  const Intervals steady = after_last_stage_starts(flow);
  // The first and last intervals hold a part of the start-up and of the drain.
  return steady.size() >= kEnoughToTrim ? steady.subspan(1, steady.size() - 2) : steady;
}

}  // namespace stallwatch
