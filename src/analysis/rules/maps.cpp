// What slows a map over a dataset, a joblib call or a search.
#include <cmath>

#include "analysis/prediction/workload_estimates.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

// Returns the number of workers that the machine has room for. Those that mostly wait may outnumber the cores.
std::int64_t count_fitting_workers(const MapReport& map) {
  constexpr double kMostWorkers = 32;
  constexpr double kMostForACore = 4;
  const double each = ratio(map.cores_used, map.totals.workers);
  const double cores = std::floor(map.cores_used + map.idle_cores + 0.3);
  const double items = ratio(map.totals.items, map.totals.calls);
  return std::llround(
      std::min({std::floor(cores / std::max(each < 0.6 ? each : std::max(std::round(each), 1.0), 1 / kMostForACore)),
                items, kMostWorkers}));
}

Finding about_map(const Facts& facts, Cause cause, const MapReport& map) {
  Finding finding{.cause = cause,
                  .priority = facts.measured.maps_are_the_job ? Priority::root_cause : Priority::waste,
                  .target = map.totals.workers > 1 ? map.totals.function : map.totals.name,
                  .share = ratio(map.total_s, facts.measured.run.wall_s),
                  .evidence = MapWork{.map = map},
                  .confidence = map.total_s >= 1 ? Confidence::high : Confidence::low};
  const auto is_in_it = [&](const LineTotals& row) {
    return map.totals.workers > 1 ? row.stage == map.totals.function && row.part != "imports"
                                  : row.part == map.totals.name || (map.line && row.function == map.totals.function);
  };
  finding.line = hottest_line(facts.whole, map.totals.name, is_in_it);
  // A worker that runs only a library's code has no line of the job's.
  if (finding.line && finding.line->line.place.file.contains("-packages/")) finding.line.reset();
  finding.stage = map.totals.workers > 1 ? map.totals.function : "main";
  return finding;
}

Fix other_workers(const Facts& facts, const MapReport& map, std::int64_t workers) {
  Fix fix = untested_fix(facts, setting_of(map), std::to_string(workers));
  fix.from = std::to_string(map.totals.workers);
  fix.line = map.line;
  fix.prediction.framework = map.totals.library == MapLibrary::trl ? Framework::transformers : Framework::torch;
  if (map.totals.library == MapLibrary::scikit_learn) fix.callee = map.totals.name;
  return fix;
}

// Finds the maps that would gain with the number of workers that `choose` gives, and makes the largest the finding.
Findings find_other_workers(const Facts& facts, Cause cause, const auto& choose) {
  constexpr double kWorthChanging = 1.2;
  constexpr double kLeastSavedS = 0.5;
  const MapReport* largest = nullptr;
  double largest_s = 0;
  std::array<double, 2> saved_s{};
  const auto saved_by = [&](const MapReport& map) -> double& { return saved_s[setting_of(map) == Setting::n_jobs]; };
  for (const MapReport& map : facts.measured.maps) {
    const std::optional<std::int64_t> workers = choose(map);
    const double time_s =
        workers.and_then([&](auto count) { return estimate_map_s(map, count); }).value_or(map.total_s);
    if (map.total_s < kWorthChanging * time_s) continue;
    saved_by(map) += map.total_s - time_s;
    if (map.total_s - time_s <= largest_s) continue;
    largest = &map;
    largest_s = map.total_s - time_s;
  }
  if (largest == nullptr || largest_s < kLeastSavedS) return {};
  Finding finding = about_map(facts, cause, *largest);
  finding.lost_s = saved_by(*largest);
  Fix fix = other_workers(facts, *largest, choose(*largest).value_or(1));
  fix.basis = Basis::estimated;
  fix.prediction.gain = WorkloadEstimator(facts.measured).save_in_maps(finding.lost_s);
  if (fix.prediction.speedup() < kLeastGain) return {};
  fix.prediction.gain->low = std::max(fix.prediction.gain->low, 1.0);
  finding.fixes = {std::move(fix)};
  std::any_cast<MapWork&>(finding.evidence).time_after_s = largest->total_s - largest_s;
  finding.explains = {Cause::startup};
  return {finding};
}

}  // namespace

Findings find_idle_cores_in_maps(const Facts& facts) {
  return find_other_workers(facts, Cause::idle_cores, [&](const MapReport& map) {
    const std::int64_t workers = count_fitting_workers(map);
    // A forked worker cannot use its parent's GPU.
    const bool may_use_gpu = !facts.measured.gpus.empty() && !facts.loop;
    const bool has_room = workers > map.totals.workers && !may_use_gpu && map.function_share.value_or(1) > 0.6;
    return has_room ? std::optional(workers) : std::nullopt;
  });
}

Findings find_serialization(const Facts& facts) {
  constexpr double kMuchPickling = 0.25;
  const auto is_pickling = [&](const MapReport& map) {
    return map.pickling_share >= kMuchPickling && map.function_share < 0.5 && map.total_s >= 1;
  };
  Findings findings = find_other_workers(facts, Cause::serialization, [&](const MapReport& map) {
    return is_pickling(map) ? std::optional<std::int64_t>(1) : std::nullopt;
  });
  const auto map = std::ranges::find_if(facts.measured.maps, is_pickling);
  if (!findings.empty() || map == facts.measured.maps.end() || map->total_s < 0.1 * facts.measured.run.wall_s)
    return findings;
  Finding finding = about_map(facts, Cause::serialization, *map);
  finding.lost_s = map->total_s * (1 - map->function_share.value_or(0));
  return {finding};
}

std::optional<Finding> judge_maps(const Facts& facts) {
  if (!facts.measured.maps_are_the_job) return std::nullopt;
  const MapReport& map = facts.measured.maps.front();
  const bool computes = map.cores_used >= 0.5 * std::min(static_cast<double>(map.totals.workers), map.cores);
  Finding finding = about_map(facts, computes ? Cause::stage_cpu : Cause::stage_wait, map);
  finding.priority = Priority::bound;
  std::any_cast<MapWork&>(finding.evidence).time_after_s =
      estimate_map_s(map, std::max(count_fitting_workers(map), map.totals.workers));
  // A library's threads, such as OpenBLAS's, spin between small operations, and spinning looks like work. joblib gives
  // each of its workers a smaller pool, so whole tasks in parallel may still be much faster.
  constexpr double kUsesAPool = 1.2;
  const auto workers = std::llround(std::min(std::floor(map.cores), ratio(map.totals.items, map.totals.calls)));
  if (setting_of(map) == Setting::n_jobs && map.totals.workers == 1 && map.cores_used >= kUsesAPool && workers > 1 &&
      facts.measured.gpus.empty() && !map.is_costly_to_send())
    finding.fixes = {other_workers(facts, map, workers)};
  return finding;
}

}  // namespace stallwatch
