// Memory that keeps growing.
#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "analysis/memory/memory.hpp"
#include "analysis/memory/trend.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr double kNoticeableMib = 24;
constexpr double kFarOff = 30 * 24 * kHour;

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
      const Nanos least_age = row.least_kib < row.last_kib ? interval.end_ns - interval.begin_ns : 0;
      series.levels.push_back({.time_s = seconds(interval.end_ns),
                               .least = mib_of_kib(row.least_kib),
                               .most = mib_of_kib(most),
                               .least_age_s = seconds(least_age)});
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

std::string name_pool(const MemoryTotals& row) {
  if (row.kind == MemoryKind::ram) return "RAM";
  if (row.kind == MemoryKind::shm) return "/dev/shm";
  if (row.kind == MemoryKind::vram) return row.pid != 0 ? std::format("VRAM of pid {}", row.pid) : "Device-wide VRAM";
  return row.rank != kNoRank ? std::format("VRAM of rank {}", row.rank)
         : row.pid != 0      ? std::format("VRAM of pid {}", row.pid)
                             : "VRAM";
}

Finding describe(const Growth& growth, const AllSeries& all, const std::optional<Throughput>& throughput) {
  const MemoryKind kind = growth.row->kind;
  const MemoryTotals* grower = kind == MemoryKind::ram ? find_grower(all, growth) : nullptr;
  const auto& [rate, from_s, to_s] = growth.trend;
  const std::string hourly = format_mebibytes(rate * kHour) + " an hour";
  const std::string pace =
      throughput && throughput->per_s
          ? std::format("{} each {} ({})", format_mebibytes(rate / *throughput->per_s), throughput->unit, hourly)
          : hourly;
  return {
      .cause = "memory_growth",
      .target = grower != nullptr         ? grower->name
                : kind == MemoryKind::ram ? "memory"
                : kind == MemoryKind::shm ? "/dev/shm"
                                          : "gpu",
      .summary = std::format("{} grows by {}{}{}.",
                             kind == MemoryKind::shm ? "/dev/shm, which other jobs may share," : name_pool(*growth.row),
                             pace, grower != nullptr ? " in " + name_process(*grower) : "",
                             growth.full_in_s ? ", and will be full in " + format_duration(*growth.full_in_s) : ""),
      .evidence = std::format(
          "Its floor has risen evenly from {} to {} into the run. It holds {}{}.", format_duration(from_s),
          format_duration(to_s), format_mebibytes(mib_of_kib(growth.row->last_kib)),
          growth.row->room_kib ? ", with room for " + format_mebibytes(mib_of_kib(*growth.row->room_kib)) + " more"
                               : ""),
      .remedy = kind == MemoryKind::shm
                    ? "Look for batches or shared arrays that are kept, here or by another job on this machine."
                    : "Look for a list or cache that keeps what each step makes; keep loss.item() or .detach(), "
                      "not the tensor."};
}

}  // namespace

std::string name_process(const MemoryTotals& row) {
  return std::format("{}{} ({})", row.name, row.rank != kNoRank ? std::format(" of rank {}", row.rank) : "",
                     row.processes > 1 ? std::format("{} processes", row.processes) : std::format("pid {}", row.pid));
}

std::optional<Finding> find_growth(std::span<const Totals> intervals, const std::optional<Throughput>& throughput,
                                   bool has_run_out, MemoryReport& memory) {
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
    if (trend && kind == MemoryKind::ram) memory.growth_mib_per_hour = memory.growth_mib_per_hour.value_or(0);
    if (!trend || trend->per_s == 0) continue;
    const Growth growth{.row = &series.last_by(trend->to_s),
                        .trend = *trend,
                        .full_in_s = has_run_out ? std::nullopt : time_to_fill(series, *trend)};
    if (!soonest || growth.full_in_s.value_or(kFarOff) < soonest->full_in_s.value_or(kFarOff)) soonest = growth;
  }
  if (!soonest) return std::nullopt;
  memory.growing = name_pool(*soonest->row);
  memory.growth_mib_per_hour = soonest->trend.per_s * kHour;
  if (throughput && throughput->per_s) memory.growth_mib_per_step = soonest->trend.per_s / *throughput->per_s;
  memory.full_in_s = soonest->full_in_s;
  return soonest->full_in_s > kFarOff ? std::nullopt : std::optional(describe(*soonest, all, throughput));
}

}  // namespace stallwatch
