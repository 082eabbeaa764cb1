#include "analysis/facts/unjudged.hpp"

#include <algorithm>

#include "analysis/facts/parts.hpp"
#include "analysis/facts/time_split.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

void add_if_long(std::vector<UnjudgedTime>& unjudged, Intervals part, Intervals all, UnjudgedTime::When when) {
  using Mostly = UnjudgedTime::Mostly;
  const Totals totals = sum_of(part);
  if (totals.covered_ns < kSecond || totals.covered_ns * 4 < length(all)) return;
  UnjudgedTime& time = unjudged.emplace_back(when, seconds(totals.covered_ns), ratio(totals.covered_ns, length(all)));
  const TimeSplitter split_time(totals);
  const auto busiest = std::ranges::max_element(totals.stages, {}, [&](const StageTotals& stage) {
    const TimeSplit split = split_time(stage);
    return split.busy() + split.computing;
  });
  if (time_in_imports(totals) * 2 > totals.covered_ns) {
    time.mostly = Mostly::imports;
  } else if (busiest != totals.stages.end()) {
    const TimeSplit split = split_time(*busiest);
    time.mostly = split.busy() < 0.5                 ? Mostly::idle
                  : split.outside > split.busy() / 2 ? Mostly::waiting
                                                     : Mostly::computing;
    time.stage = busiest->name;
  }
}

}  // namespace

std::vector<UnjudgedTime> find_unjudged_time(Intervals all, Intervals steady) {
  std::vector<UnjudgedTime> unjudged;
  if (steady.empty()) return unjudged;
  const auto before = static_cast<std::size_t>(steady.data() - all.data());
  add_if_long(unjudged, all.first(before), all, UnjudgedTime::When::before);
  add_if_long(unjudged, all.subspan(before + steady.size()), all, UnjudgedTime::When::after);
  return unjudged;
}

std::vector<UnjudgedTime> find_time_after_steps(Intervals all) {
  std::vector<UnjudgedTime> unjudged;
  const auto last = std::ranges::find_last_if(all, [](const Totals& interval) { return interval.job.steps > 0; });
  if (!last.empty()) add_if_long(unjudged, std::span(last).subspan(1), all, UnjudgedTime::When::after_steps);
  return unjudged;
}

}  // namespace stallwatch
