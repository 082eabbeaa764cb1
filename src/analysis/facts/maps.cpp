#include "analysis/facts/maps.hpp"

#include <ranges>

#include "analysis/facts/parts.hpp"
#include "analysis/settings.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

// Returns the intervals whose middles lie in that time.
Intervals intervals_within(Intervals intervals, Nanos from, Nanos to) {
  const auto middle = [](const Totals& interval) { return (interval.begin_ns + interval.end_ns) / 2; };
  return {std::ranges::lower_bound(intervals, from, {}, middle),
          std::ranges::upper_bound(intervals, std::max(from, to), {}, middle)};
}

void add_workers(MapReport& map, const Totals& around) {
  // Maps that share a function share its stage, so each gets the part that fell in its own time.
  const StageTotals* stage = find_stage(around, map.totals.function);
  if (map.totals.workers < 2 || stage == nullptr) return;
  map.function_share = std::min(ratio(stage->alive_ns, map.totals.workers * map.totals.total_ns), 1.0);
  if (map.totals.library < MapLibrary::joblib) return;
  const auto pickling = std::ranges::find(around.ranges, "pickling", &RangeTotals::name);
  map.pickling_share =
      std::min(ratio(pickling != around.ranges.end() ? pickling->total_ns : 0, map.totals.total_ns), 1.0);
}

void add_cores(MapReport& map, const Totals& inside) {
  const JobTotals& job = inside.job;
  map.cores = static_cast<double>(job.cores.value_or(0));
  if (job.quota_millicores) map.cores = std::min(map.cores, ratio(*job.quota_millicores, 1000));
  for (const StageTotals& stage : inside.stages)
    map.cores_used += ratio(stage.cpu_ns + stage.helper_cpu_ns, inside.covered_ns);
  map.idle_cores = std::min(ratio(job.idle_core_ns.value_or(0), inside.covered_ns), map.cores - map.cores_used);
}

}  // namespace

Intervals mapping_part(Intervals intervals, const Totals& whole) {
  Nanos total_ns = 0;
  Nanos first_ns = INT64_MAX;
  Nanos last_ns = 0;
  for (const MapTotals& map : whole.maps) {
    total_ns += map.total_ns;
    first_ns = std::min(first_ns, map.first_ns);
    last_ns = std::max(last_ns, map.last_ns);
  }
  // Starting and ending a Python process with these libraries takes a second beyond its imports.
  const Nanos own_ns = whole.covered_ns - time_in_imports(whole) - kSecond;
  const bool is_most =
      whole.job.steps == 0 && whole.generation.empty() && total_ns >= kShortestJudged && 2 * total_ns >= own_ns;
  return is_most ? intervals_within(intervals, first_ns, last_ns) : Intervals{};
}

void add_maps(Measurements& measured, const Facts& facts) {
  constexpr std::size_t kMostListed = 50;
  std::vector<MapTotals> rows = facts.whole.maps;
  std::ranges::stable_sort(rows, std::greater{}, &MapTotals::total_ns);
  const Intervals all = facts.run.intervals;
  for (const MapTotals& row : rows | std::views::take(kMostListed)) {
    MapReport& map = measured.maps.emplace_back(row, parse_place(row.place), seconds(row.total_ns));
    if (row.items > 0 && row.cache != MapCache::hit) map.per_s = ratio(row.items, map.total_s);
    const Intervals inside = intervals_within(all, row.first_ns, row.last_ns);
    if (inside.empty()) continue;
    add_cores(map, sum_of(inside));
    const auto before = inside.begin() - (inside.begin() != all.begin() ? 1 : 0);
    add_workers(map, sum_of({before, inside.end() + (inside.end() != all.end() ? 1 : 0)}));
    map.imports_s = seconds(time_in_imports(sum_of({all.begin(), inside.begin()})));
  }
  measured.maps_are_the_job = !measured.training && !measured.server && !mapping_part(all, facts.whole).empty();
  if (!measured.maps_are_the_job) return;
  constexpr std::array kUnits{"row", "fit", "task"};
  const MapUnit unit = std::min(rows.front().unit, MapUnit::task);
  Throughput rate{.unit = kUnits[std::to_underlying(unit)]};
  Nanos total_ns = 0;
  for (const MapTotals& row : rows) {
    // Any row is like any other, but one function's tasks are not like another's.
    rate.count += row.unit == unit && (unit == MapUnit::row || row.function == rows.front().function) ? row.items : 0;
    total_ns += row.total_ns;
  }
  if (rate.count > 0) rate.per_s = ratio(rate.count, seconds(total_ns));
  measured.throughput = rate;
}

}  // namespace stallwatch
