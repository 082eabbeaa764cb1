// The steps that are left, at the recent rate, and the pauses that will come round among them.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/facts/progress.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

constexpr std::array kRecurring{Phase::evaluation, Phase::checkpoint, Phase::worker_start};

double stepping_s(const RankTotals& rank) {
  double time = warm_s(rank) - warm_s(rank, Phase::compile) - warm_s(rank, Phase::recompile);
  for (const Phase pause : kRecurring) time -= warm_s(rank, pause);
  return time;
}

double recent_step_s(std::span<const Totals> intervals, const RankTotals& rank) {
  constexpr std::int64_t kEnoughSteps = 20;
  const double enough_s = std::max(3.0, stepping_s(rank) / 10);
  double time = 0;
  double samples = 0;
  std::int64_t steps = 0;
  double latest_step_size = 0;
  for (const Totals& interval : intervals | std::views::reverse) {
    const RankTotals* row = find_rank(interval, rank.rank);
    if (row == nullptr || row->warm_steps == 0) continue;
    if (steps == 0) latest_step_size = ratio(row->warm_samples, row->warm_steps);
    time += stepping_s(*row);
    samples += static_cast<double>(row->warm_samples);
    steps += row->warm_steps;
    if ((steps >= kEnoughSteps && time >= enough_s) || (steps >= kEnoughSteps && steps * 2 >= rank.warm_steps)) break;
  }
  // Where accumulation ramps up, the steps to come are as large as the latest.
  return std::max(ratio(time, steps), ratio(time, samples) * latest_step_size);
}

double pauses_left_s(const RankTotals& rank, Phase pause, std::int64_t total) {
  const std::int64_t count = rank.pauses[index_of(pause)];
  if (count == 0) return 0;
  const std::int64_t first = rank.first_pause_at[index_of(pause)];
  const std::int64_t last = rank.last_pause_at[index_of(pause)];
  const std::int64_t began_at = rank.position - rank.steps - rank.skipped_steps;
  const double period = count > 1 ? ratio(last - first, count - 1) : static_cast<double>(first - began_at);
  // One that was due long ago and did not come was a single one.
  if (period <= 0 || static_cast<double>(rank.position - last) > 2 * period) return 0;
  constexpr double kRounding = 1e-6;
  return std::floor(ratio(total - last, period) + kRounding) * ratio(warm_s(rank, pause), count);
}

}  // namespace

Figure estimate_time_left(std::span<const Totals> intervals, const RankTotals& rank, std::int64_t total) {
  if (rank.position >= total) return 0;
  if (rank.warm_steps == 0) return std::nullopt;
  const double steps_s = static_cast<double>(total - rank.position) * recent_step_s(intervals, rank);
  double pauses_s = 0;
  for (const Phase pause : kRecurring) pauses_s += pauses_left_s(rank, pause, total);
  const double under_way_s = seconds(intervals.back().end_ns - rank.stepped_at_ns);
  return steps_s + std::max(pauses_s - under_way_s, 0.0);
}

}  // namespace stallwatch
