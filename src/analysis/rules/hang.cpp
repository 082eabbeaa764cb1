// The record ends with the job making no progress: no steps for long, or every stage waiting for another.
#include "analysis/facts/time_split.hpp"
#include "analysis/report.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

bool stands_still(const Totals& interval) {
  const TimeSplitter split_time(interval);
  return std::ranges::none_of(interval.links, [](const LinkTotals& link) { return link.puts + link.gets > 0; }) &&
         std::ranges::all_of(interval.stages, [&](const StageTotals& stage) {
           const TimeSplit time = split_time(stage);
           // A daemon may sleep between heartbeats. One that works for others is on a channel, and is seen there.
           return time.computing < 0.05 && (time.outside < 0.05 || (stage.background != 0 && stage.on_channel == 0));
         });
}

Findings find_stuck_stages(Intervals all) {
  constexpr Nanos kLongEnough = 2 * kSecond;
  const auto last_move = std::ranges::find_last_if_not(all, stands_still);
  const Totals still = sum_of(last_move.empty() ? all : std::span(last_move).subspan(1));
  if (still.covered_ns < kLongEnough) return {};
  StuckStages stuck;
  std::optional<std::string> first;
  for (const TimeSplitter split_time(still); const StageTotals& stage : still.stages) {
    const TimeSplit time = split_time(stage);
    if (time.blocked + time.lock < 0.5) continue;
    (time.lock > time.blocked ? stuck.on_locks : stuck.on_outputs).push_back(stage.name);
    first = first.value_or(stage.name);
  }
  if (!first) return {};  // It is a server with nothing to do.
  return {{.cause = Cause::hang,
           .target = first,
           .stage = first,
           .lost_s = seconds(still.end_ns - still.begin_ns),
           .evidence = stuck,
           .confidence = still.covered_ns >= 5 * kLongEnough ? Confidence::high : Confidence::low,
           .stretch = Seconds{.from = seconds(still.begin_ns), .to = seconds(still.end_ns)}}};
}

Findings find_stuck_steps(const TrainingLoop& loop) {
  constexpr double kManySteps = 10;
  constexpr double kWhileWaitingS = 3;
  constexpr double kInACollectiveS = 10;
  constexpr double kWhileComputingS = 60;
  const RankTotals& latest = loop.most([](const RankTotals& rank) { return seconds(rank.moved_at_ns); });
  if (latest.steps == 0 || (latest.total_steps > 0 && latest.position >= latest.total_steps) ||
      latest.position >= loop.run.start.total_steps.value_or(INT64_MAX)) {
    return {};
  }
  const auto& intervals = loop.run.intervals;
  const Totals since =
      sum_of({std::ranges::lower_bound(intervals, latest.moved_at_ns, {}, &Totals::begin_ns), intervals.end()});
  if (find_stage(since, kTrainer) == nullptr && find_stage(since, kLoader) == nullptr) return {};

  double cores = 0;
  for (const StageTotals& stage : since.stages) cores += ratio(stage.cpu_ns + stage.helper_cpu_ns, since.covered_ns);
  const auto waits_for_others = [](const RankTotals* rank) { return is_exchange(rank->phase); };
  const bool is_awaited = std::ranges::any_of(loop.ranks, waits_for_others);
  StuckSteps stuck{.usual_step_s =
                       latest.step_durations.quantile_ns(0.99).value_or(static_cast<double>(latest.cold_ns)) / kSecond};
  const double timeout_s = std::max(kManySteps * stuck.usual_step_s, cores < 0.2  ? kWhileWaitingS
                                                                     : is_awaited ? kInACollectiveS
                                                                                  : kWhileComputingS);
  const Seconds still{.from = seconds(latest.moved_at_ns), .to = seconds(loop.whole.end_ns)};
  if (still.length() < timeout_s) return {};

  const auto absent = std::ranges::find_if_not(loop.ranks, waits_for_others);
  const RankTotals& culprit = absent != loop.ranks.end() ? **absent : latest;
  if (is_awaited && absent != loop.ranks.end()) stuck.absent_rank = culprit.rank;
  for (const RankTotals* rank : loop.ranks) stuck.ranks.push_back(static_cast<const RankState&>(*rank));
  const char* stage =
      reported_as(culprit.phase) == Phase::input && find_stage(since, kLoader) != nullptr ? kLoader : kTrainer;
  return {{.cause = Cause::hang,
           .target = stuck.absent_rank ? rank_name(culprit.rank) : stage,
           .stage = stage,
           .lost_s = still.length(),
           .evidence = stuck,
           .line = hottest_line(since, stage,
                                [&](const LineTotals& row) { return row.stage == stage && row.rank == culprit.rank; }),
           .confidence = still.length() >= 3 * timeout_s ? Confidence::high : Confidence::low,
           .stretch = still}};
}

}  // namespace

Findings find_hang(const Facts& facts) {
  if (facts.measured.run.state == "finished") return {};
  Findings hang = facts.loop ? find_stuck_steps(*facts.loop) : find_stuck_stages(facts.run.intervals);
  // A job that raised an error may take a while to exit, as it uploads its logs or joins its workers.
  constexpr double kSlowExitS = 60;
  const bool only_exits = facts.measured.run.state == "failed" && has_failed(facts.measured) && !hang.empty() &&
                          hang.front().lost_s < kSlowExitS;
  return only_exits ? Findings{} : hang;
}

}  // namespace stallwatch
