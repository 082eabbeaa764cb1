// Training that has stopped making steps.
#include <algorithm>
#include <format>

#include "analysis/graph.hpp"
#include "analysis/hot_lines.hpp"
#include "analysis/steady.hpp"
#include "analysis/training/judge.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

bool waits_for_others(const RankTotals& rank) { return rank.phase >= Phase::forward_exchange; }

std::string describe_standing(const Loop& loop) {
  constexpr std::size_t kMostNamed = 3;
  std::vector<std::string> places;
  std::size_t waiting = 0;
  for (const RankTotals* rank : loop.ranks) {
    if (waits_for_others(*rank)) {
      ++waiting;
    } else if (places.size() < kMostNamed) {
      const Phase phase = reported_as(rank->phase);
      places.push_back(std::format("{} is {} after step {}", loop.name_of(*rank),
                                   phase == Phase::other ? "outside the model" : std::format("in {}", name_of(phase)),
                                   rank->position));
    }
  }
  if (waiting > 0) places.push_back(std::format("{} of {} ranks wait in a collective", waiting, loop.ranks.size()));
  return join(places, "; ");
}

}  // namespace

std::optional<Verdict> find_stuck_loop(const Loop& loop) {
  constexpr double kManySteps = 10;
  constexpr double kWhileWaiting = 3;  // seconds
  constexpr double kWhileComputing = 60;
  const RankTotals& latest = loop.most([](const RankTotals& rank) { return seconds(rank.moved_at_ns); });
  if (latest.steps == 0 || (latest.total_steps > 0 && latest.position >= latest.total_steps) ||
      latest.position >= loop.run.start.total_steps.value_or(INT64_MAX)) {
    return std::nullopt;
  }
  const auto& intervals = loop.run.intervals;
  const Totals since =
      sum_of({std::ranges::lower_bound(intervals, latest.moved_at_ns, {}, &Totals::begin_ns), intervals.end()});
  if (find_stage(since, kTrainer) == nullptr && find_stage(since, kLoader) == nullptr) return std::nullopt;

  double cores = 0;
  for (const StageTotals& stage : since.stages) cores += ratio(stage.cpu_ns + stage.helper_cpu_ns, since.covered_ns);
  const bool is_awaited =
      std::ranges::any_of(loop.ranks, [](const RankTotals* rank) { return waits_for_others(*rank); });
  const double usual_s =
      latest.step_durations.quantile_ns(0.99).value_or(static_cast<double>(latest.cold_ns)) / kSecond;
  const double patience_s = std::max(kManySteps * usual_s, cores < 0.2  ? kWhileWaiting
                                                           : is_awaited ? kWhileComputing / 6
                                                                        : kWhileComputing);
  const double still_s = seconds(loop.whole.end_ns - latest.moved_at_ns);
  if (still_s < patience_s) return std::nullopt;

  const auto absent =
      std::ranges::find_if_not(loop.ranks, [](const RankTotals* rank) { return waits_for_others(*rank); });
  const RankTotals& culprit = absent != loop.ranks.end() ? **absent : latest;
  const bool is_a_ranks = loop.ranks.size() > 1 && is_awaited && absent != loop.ranks.end();
  const char* stage =
      reported_as(culprit.phase) == Phase::input && find_stage(since, kLoader) != nullptr ? kLoader : kTrainer;
  return Verdict{
      .cause = "hang",
      .target = is_a_ranks ? loop.name_of(culprit) : stage,
      .stage = stage,
      .summary =
          std::format("The job hangs{}: it has made no step since {}.",
                      is_a_ranks ? " on " + loop.name_of(culprit) : "", format_duration(seconds(latest.moved_at_ns))),
      .confidence = still_s >= 3 * patience_s ? "high" : "low",
      .evidence = std::format("For {} nothing has moved, where a step took {}: {}.", format_duration(still_s),
                              format_duration(usual_s), describe_standing(loop)),
      .remedy = is_awaited
                    ? "Every rank must make the same collective calls; look for a branch or a short epoch on one. "
                      "`stallwatch stacks` shows each in full."
                    : "`stallwatch stacks` shows where each thread stands, in full.",
      .from_s = seconds(latest.moved_at_ns),
      .to_s = seconds(loop.whole.end_ns),
      .line = hottest_line(since, stage,
                           [&](const LineTotals& row) { return row.stage == stage && row.rank == culprit.rank; })};
}

}  // namespace stallwatch
