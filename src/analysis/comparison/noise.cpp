#include "analysis/comparison/noise.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/facts/pipeline.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

// Two launches differ in memory layout and in the cores that they get, which neither shows within itself.
constexpr double kBetweenLaunches = 0.025;
// A machine's speed also drifts slowly, so a longer run does not average its variation away. Variation beyond this is
// taken to come from the job's own data, and does average out.
constexpr double kMostDrift = 0.04;
// Brief disturbances, in a run of one second. They fall with the square root of its length.
constexpr double kInOneSecond = 0.05;
constexpr double kProcessStartS = 0.03;
// A CI job may fail by chance at most once in 50, and it tests up to three speeds, so each interval is of 99%.
constexpr double kNormal99 = 2.58;

constexpr double kChunks = 24;
constexpr std::size_t kFewestChunks = 6;

struct Chunk {
  double count = 0;
  double time_s = 0;
};

// A step counts whole in the interval in which it ends, so these times are exact.
std::vector<Chunk> steps_by_interval(const Run& run) {
  std::vector<Chunk> chunks;
  std::optional<std::int64_t> first_rank;
  for (const Totals& interval : run.intervals) {
    for (const RankTotals& rank : interval.ranks) {
      if (rank.warm_steps == 0 || rank.rank != first_rank.value_or(rank.rank)) continue;
      first_rank = rank.rank;
      Nanos time = std::ranges::fold_left(rank.warm_ns, Nanos{0}, std::plus{});
      for (const Phase pause : {Phase::evaluation, Phase::checkpoint, Phase::recompile, Phase::worker_start})
        time -= rank.warm_ns[index_of(pause)];
      chunks.push_back({.count = static_cast<double>(rank.warm_steps), .time_s = seconds(time)});
    }
  }
  return chunks;
}

std::vector<Chunk> items_by_interval(ReportedRun recorded) {
  const auto& [run, report] = recorded;
  if (!report.throughput) return {};
  if (report.maps_are_the_job || report.throughput->unit == "token") {
    std::vector<Chunk> chunks;
    for (const Totals& interval : run.intervals) {
      for (const GenerationTotals& row : interval.generation)
        chunks.push_back({static_cast<double>(row.decode_sequences), seconds(row.decode_ns)});
      for (const MapTotals& row : interval.maps) {
        if (report.maps_are_the_job && row.key() == report.maps.front().totals.key())
          chunks.push_back({static_cast<double>(row.items), seconds(row.total_ns)});
      }
    }
    return chunks;
  }
  const auto last = std::ranges::find_last(report.stages, report.throughput->count, &StageReport::items);
  if (last.empty()) return {};
  const Wiring wiring(report.channels);
  std::vector<Chunk> chunks;
  for (const Totals& interval : run.intervals) {
    const std::int64_t items = count_items(interval, last.front().name, wiring).value_or(0);
    if (items > 0 || !chunks.empty())
      chunks.push_back({.count = static_cast<double>(items), .time_s = seconds(interval.covered_ns)});
  }
  return chunks;
}

// The chunks hold equal work and not equal time, so a pause falls into one of them however long it is.
std::vector<double> log_times_per_unit(const std::vector<Chunk>& intervals) {
  double total = 0;
  for (const Chunk& interval : intervals) total += interval.count;
  std::vector<double> logs;
  Chunk open;
  for (const Chunk& interval : intervals) {
    open.count += interval.count;
    open.time_s += interval.time_s;
    if (interval.count == 0 || open.count < total / kChunks || open.time_s <= 0) continue;
    logs.push_back(std::log(open.time_s / open.count));
    open = {};
  }
  return logs;
}

// Rousseeuw and Croux's Qn: the first quartile of all distances, scaled to a normal standard deviation. It stays small
// when the values fall into two groups, as those with and without a pause do.
double robust_deviation(const std::vector<double>& values) {
  constexpr double kToNormal = 2.22;
  std::vector<double> distances;
  for (std::size_t one = 0; one < values.size(); ++one) {
    for (std::size_t other = 0; other < one; ++other) distances.push_back(std::abs(values[one] - values[other]));
  }
  const auto quartile = distances.begin() + (std::ssize(distances) / 4);
  std::ranges::nth_element(distances, quartile);
  return kToNormal * *quartile;
}

}  // namespace

Figure measure_variation(ReportedRun recorded) {
  const std::vector<Chunk> steps = steps_by_interval(recorded.run);
  const std::vector<double> logs = log_times_per_unit(steps.empty() ? items_by_interval(recorded) : steps);
  return logs.size() >= kFewestChunks ? Figure(robust_deviation(logs)) : std::nullopt;
}

double noise_between_runs(double length_s, Figure variation) {
  constexpr double kShortestS = 0.01;
  const double varies = variation.value_or(kMostDrift);
  const double brief =
      std::hypot(kInOneSecond / std::sqrt(std::max(length_s, kShortestS)), varies / std::sqrt(kChunks));
  return std::hypot(kBetweenLaunches, std::min(varies, kMostDrift), brief);
}

double noise_of_overhead(double length_s) {
  return std::hypot(noise_between_runs(length_s, std::nullopt), kProcessStartS / std::max(length_s, kProcessStartS));
}

SpeedRatio with_interval(double speedup, double noise_before, double noise_after) {
  const double margin = std::exp(kNormal99 * std::hypot(noise_before, noise_after));
  return {.value = speedup, .low = speedup / margin, .high = speedup * margin};
}

}  // namespace stallwatch
