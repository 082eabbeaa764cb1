#include "analysis/prediction/periods.hpp"

#include <ranges>

#include "analysis/facts/steady.hpp"
#include "analysis/facts/time_split.hpp"
#include "analysis/units.hpp"
#include "events/phase.hpp"

namespace stallwatch {
namespace {

constexpr std::size_t kMostPeriods = 4;

// Of each interval: the busy time of each stage.
using Table = std::vector<std::vector<double>>;

struct Stretch {
  std::size_t begin = 0;
  std::size_t end = 0;
};

// The busiest stage, and the share of the time that each is busy.
std::pair<std::size_t, std::vector<double>> weigh(const Table& sums, Intervals intervals, Stretch stretch) {
  const double time = seconds(length(intervals.subspan(stretch.begin, stretch.end - stretch.begin)));
  std::vector<double> busy;
  for (const auto [after, before] : std::views::zip(sums[stretch.end], sums[stretch.begin]))
    busy.push_back((after - before) / time);
  return {std::ranges::max_element(busy) - busy.begin(), busy};
}

void split(const Table& sums, Intervals intervals, Stretch stretch, std::vector<Intervals>& periods, int depth) {
  constexpr double kClearLead = 0.2;
  const Nanos shortest = std::max(length(intervals) * 3 / 20, kSecond / 2);
  std::size_t best = 0;
  double best_score = 0;
  for (std::size_t cut = stretch.begin + 1; cut < stretch.end && depth > 0; ++cut) {
    const Nanos first = length(intervals.subspan(stretch.begin, cut - stretch.begin));
    const Nanos second = length(intervals.subspan(cut, stretch.end - cut));
    if (std::min(first, second) < shortest) continue;
    const auto [early, before] = weigh(sums, intervals, {.begin = stretch.begin, .end = cut});
    const auto [late, after] = weigh(sums, intervals, {.begin = cut, .end = stretch.end});
    const double score = (before[early] * seconds(first)) + (after[late] * seconds(second));
    if (std::min(before[early] - before[late], after[late] - after[early]) < kClearLead || score <= best_score)
      continue;
    best = cut;
    best_score = score;
  }
  if (best == 0) {
    periods.push_back(intervals.subspan(stretch.begin, stretch.end - stretch.begin));
    return;
  }
  split(sums, intervals, {.begin = stretch.begin, .end = best}, periods, depth - 1);
  split(sums, intervals, {.begin = best, .end = stretch.end}, periods, depth - 1);
}

}  // namespace

std::vector<Intervals> find_periods(Intervals steady, const std::vector<StageReport>& stages) {
  std::map<std::string, std::size_t> columns;
  std::multimap<double, const StageReport*> busiest;
  for (const StageReport& stage : stages) busiest.emplace(-stage.time.busy(), &stage);
  for (const StageReport* each : busiest | std::views::values) {
    const StageReport& stage = *each;
    if ((stage.carries_items || stage.name == kLoader || stage.name == kTrainer) && columns.size() < 2 * kMostPeriods)
      columns.emplace(stage.name, columns.size());
  }
  if (columns.size() < 2 || steady.empty()) return {};
  Table sums{std::vector<double>(columns.size())};
  for (const Totals& interval : steady) {
    sums.push_back(sums.back());
    for (const TimeSplitter split_time(interval); const StageTotals& stage : interval.stages) {
      if (const auto column = columns.find(stage.name); column != columns.end())
        sums.back()[column->second] += split_time(stage).busy() * seconds(interval.covered_ns);
    }
  }
  std::vector<Intervals> periods;
  split(sums, steady, {.end = steady.size()}, periods, std::bit_width(kMostPeriods) - 1);
  return periods.size() > 1 ? periods : std::vector<Intervals>{};
}

void add_best_change(Period& period, const std::vector<Prediction>& tried) {
  for (const Prediction& replayed : tried) {
    double before_s = 0;
    double after_s = 0;
    for (const SliceTimes& slice : replayed.slices) {
      if (slice.at_s < period.stretch.from || slice.at_s >= period.stretch.to) continue;
      before_s += slice.before_s;
      after_s += slice.after_s;
    }
    const double speedup = ratio(before_s, after_s);
    // A deep channel moves time from one period to the next, which is no gain.
    if (replayed.changes.size() > 1 || replayed.changes[0].kind == replay::ChangeKind::capacity ||
        speedup <= period.speedup.value_or(kLeastGain))
      continue;
    period.best_change = static_cast<const replay::Change&>(replayed.changes[0]);
    period.speedup = speedup;
  }
}

}  // namespace stallwatch
