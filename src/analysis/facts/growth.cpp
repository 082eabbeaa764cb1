// Finds the memory that keeps growing and will be full first.
#include <algorithm>
#include <map>
#include <ranges>

#include "analysis/facts/memory.hpp"
#include "analysis/facts/trend.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

constexpr double kNoticeableMib = 24;

struct Series {
  std::vector<Level> levels;
  std::vector<const MemoryTotals*> rows;

  [[nodiscard]] const MemoryTotals& last_by(double time_s) const {
    const auto after = std::ranges::upper_bound(levels, time_s, {}, &Level::time_s);
    return *rows[static_cast<std::size_t>(std::max<std::ptrdiff_t>(after - levels.begin() - 1, 0))];
  }
};

using AllSeries = std::map<std::tuple<std::int64_t, MemoryKind, std::string, std::int64_t>, Series>;

AllSeries gather(std::span<const Totals> intervals) {
  AllSeries all;
  for (const Totals& interval : intervals) {
    for (const MemoryTotals& row : interval.memory) {
      Series& series = all[row.key()];
      // torch tells the peak of all time, which says nothing about the present.
      const auto most = row.kind == MemoryKind::allocated ? row.last_kib : row.most_kib;
      // What rises is least as the interval begins, and intervals differ in length.
      const Nanos length = interval.end_ns - interval.begin_ns;
      const Nanos least_age = row.least_kib < row.last_kib ? length : 0;
      // The job reads torch's counter at some step of the interval, whereas the recorder reads the rest at its end.
      const Nanos doubt = row.kind == MemoryKind::allocated ? length - least_age : 0;
      series.levels.push_back({.time_s = seconds(interval.end_ns),
                               .least = mib_of_kib(row.least_kib),
                               .most = mib_of_kib(most),
                               .least_age_s = seconds(least_age),
                               .doubt_s = seconds(doubt)});
      series.rows.push_back(&row);
    }
  }
  return all;
}

struct Growth {
  const MemoryTotals* row;  // the last
  Trend trend;
  Figure full_in_s;
};

// It is the peaks that will not fit.
Figure time_to_fill(const Series& series, const Trend& trend) {
  const MemoryTotals& last = series.last_by(trend.to_s);
  if (!last.room_kib) return std::nullopt;
  double peak = mib_of_kib(last.most_kib);
  for (const Level& level : series.levels) {
    if (level.time_s > (trend.from_s + trend.to_s) / 2 && level.time_s <= trend.to_s) peak = std::max(peak, level.most);
  }
  return std::max(mib_of_kib(*last.room_kib + last.last_kib) - peak, 0.0) / trend.per_s;
}

const MemoryTotals* find_grower(const AllSeries& all, const Growth& growth) {
  const MemoryTotals* grower = nullptr;
  std::int64_t most = 0;
  for (const Series& series : all | std::views::values) {
    const MemoryTotals& last = series.last_by(growth.trend.to_s);
    const std::int64_t grown = last.last_kib - series.last_by(growth.trend.from_s).least_kib;
    if (last.kind == MemoryKind::process && last.host == growth.row->host && grown > most)
      std::tie(grower, most) = std::tuple{&last, grown};
  }
  return grower;
}

}  // namespace

void add_growth(MemoryReport& memory, Intervals intervals, Figure steps_per_s, bool has_run_out) {
  const AllSeries all = gather(intervals);
  // torch's cache grows in steps of its own, so the driver's figure counts only where torch does not tell.
  const bool torch_tells = std::ranges::any_of(
      all | std::views::keys, [](const auto& key) { return std::get<MemoryKind>(key) == MemoryKind::allocated; });
  const auto computes = [](const Totals& interval) {
    return std::ranges::any_of(interval.stages,
                               [](const StageTotals& stage) { return stage.cpu_ns + stage.helper_cpu_ns > 0; });
  };
  const bool has_worked = 2 * std::ranges::count_if(intervals, computes) > std::ssize(intervals);
  std::optional<Growth> soonest;
  for (const auto& [key, series] : all) {
    const MemoryKind kind = std::get<MemoryKind>(key);
    if (kind != MemoryKind::ram && kind != MemoryKind::shm &&
        kind != (torch_tells ? MemoryKind::allocated : MemoryKind::vram))
      continue;
    if (kind == MemoryKind::shm && !has_worked) continue;
    const auto trend = find_trend(series.levels, std::max(kNoticeableMib, series.levels.back().least / 100));
    // Readings pause after workers end. A rise that is shorter than the pause after it may well have stopped.
    const double unread_s = seconds(intervals.back().end_ns) - series.levels.back().time_s;
    if (trend && !has_run_out && unread_s > trend->to_s - trend->from_s) continue;
    if (trend && kind == MemoryKind::ram) memory.is_trend_known = true;
    if (!trend || trend->per_s == 0) continue;
    const Growth growth{.row = &series.last_by(trend->to_s),
                        .trend = *trend,
                        .full_in_s = has_run_out ? std::nullopt : time_to_fill(series, *trend)};
    if (!soonest || growth.full_in_s.value_or(kFarOffS) < soonest->full_in_s.value_or(kFarOffS)) soonest = growth;
  }
  if (!soonest) return;
  const auto& [mib_per_s, from_s, to_s] = soonest->trend;
  const MemoryTotals* process = soonest->row->kind == MemoryKind::ram ? find_grower(all, *soonest) : nullptr;
  memory.growth = {.last = *soonest->row,
                   .process = process != nullptr ? std::optional(*process) : std::nullopt,
                   .stretch = {.from = from_s, .to = to_s},
                   .mib_per_s = mib_per_s,
                   .mib_per_step = steps_per_s ? Figure(mib_per_s / *steps_per_s) : std::nullopt,
                   .full_in_s = soonest->full_in_s};
}

}  // namespace stallwatch
