// Steps grow slower as the run goes on, though they do no more work.
#include <ranges>

#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

// A rise from each quarter to the next tells a steady growth from one change of speed.
constexpr std::size_t kQuarters = 4;

struct Quarter {
  Totals totals;
  RankTotals rank;

  // A longer sequence or a larger batch is more work, and no slowdown.
  [[nodiscard]] double work() const {
    const std::int64_t positions = rank.warm_tokens + rank.warm_padding.value_or(0);
    return static_cast<double>(positions > 0 ? positions : std::max(rank.warm_samples, rank.warm_steps));
  }
  [[nodiscard]] double own_s() const {
    return std::ranges::fold_left(kOwnWork, 0.0, [&](double sum, Phase phase) { return sum + warm_s(rank, phase); });
  }
  [[nodiscard]] double pace() const { return ratio(own_s(), work()); }
};

std::array<Quarter, kQuarters> split_into_quarters(Intervals intervals, std::int64_t rank) {
  std::array<Quarter, kQuarters> quarters;
  for (const Totals& interval : intervals) {
    const double place =
        ratio(interval.begin_ns + (interval.covered_ns / 2) - intervals.front().begin_ns, length(intervals));
    Quarter& quarter = quarters[std::min(static_cast<std::size_t>(place * kQuarters), kQuarters - 1)];
    merge(quarter.totals, interval);
    if (const RankTotals* row = find_rank(interval, rank)) merge(quarter.rank, *row);
  }
  return quarters;
}

}  // namespace

Findings find_slowdown(const Facts& facts) {
  constexpr double kRiseInEachQuarter = 1.08;
  constexpr double kRiseInAll = 1.5;
  constexpr std::int64_t kFewestSteps = 5;
  constexpr double kExplainsTheLoop = 0.3;
  const TrainingLoop* loop = facts.steady_loop();
  if (loop == nullptr || length(facts.steady_intervals) < kSecond) return {};
  const RankTotals& rank = loop->first();
  const auto quarters = split_into_quarters(facts.steady_intervals, rank.rank);
  const Quarter& first = quarters.front();
  const Quarter& last = quarters.back();
  if (last.pace() < kRiseInAll * first.pace()) return {};
  double lost_s = 0;
  for (std::size_t at = 0; at < kQuarters; ++at) {
    const Quarter& quarter = quarters[at];
    if (quarter.rank.warm_steps < kFewestSteps) return {};
    if (at > 0 && quarter.pace() < kRiseInEachQuarter * quarters[at - 1].pace()) return {};
    lost_s += quarter.own_s() - (first.pace() * quarter.work());
  }
  // A loop that waits ever longer for a core has not changed itself.
  const StageTotals* trainer = find_stage(last.totals, kTrainer);
  const double growth = 1 - (first.pace() / last.pace());
  if (trainer != nullptr && 2 * ratio(trainer->run_queue_ns, trainer->alive_ns) > growth) return {};

  const Phase phase = std::ranges::max(kOwnWork, {}, [&](Phase each) {
    return ratio(warm_s(last.rank, each), last.work()) - ratio(warm_s(first.rank, each), first.work());
  });
  const double saved = ratio(lost_s, seconds(facts.steady.covered_ns));
  const bool is_in_the_loader = phase == Phase::input && loop->stage(kLoader) != nullptr;
  const auto line = hottest_line(last.totals, name_of(phase), [&](const LineTotals& row) {
    return row.rank == rank.rank && (is_in_the_loader ? row.stage == kLoader : row.part == name_of(phase));
  });
  Fix fix = estimated_fix(facts, Setting::growing_work, kOff, saved);
  if (line) fix.line = line->line.place;
  const bool is_outside_the_model = phase == Phase::other && warm_share(rank, phase) >= kExplainsTheLoop;
  return exposed(facts, {.cause = Cause::slowdown,
                         .priority = is_outside_the_model ? Priority::root_cause : Priority::waste,
                         .target = kTrainer,
                         .lost_s = saved * facts.stretch.length(),
                         .share = warm_share(rank, phase),
                         .evidence = Slowdown{.first_ms = ms_per_step(first.rank, first.own_s()),
                                              .last_ms = ms_per_step(last.rank, last.own_s()),
                                              .factor = last.pace() / first.pace(),
                                              .phase = phase},
                         .line = line,
                         .fixes = {fix}});
}

}  // namespace stallwatch
