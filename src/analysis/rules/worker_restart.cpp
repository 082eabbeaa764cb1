// The loader's workers are started again for each epoch.
#include "analysis/rules/rules.hpp"

namespace stallwatch {

Findings find_worker_restart(const Facts& facts) {
  constexpr double kWorthFixing = 0.1;
  constexpr std::string_view kBatchSpan = "loader: batch";
  const TrainingLoop* loop = facts.steady_loop();
  if (loop == nullptr) return {};
  const RankTotals& rank = loop->most([](const RankTotals& each) { return warm_s(each, Phase::worker_start); });
  const std::int64_t restarts = rank.pauses[index_of(Phase::worker_start)];
  // Workers that stay alive still have each epoch's first batch to make.
  const auto batch = std::ranges::find(facts.whole.ranges, kBatchSpan, &RangeTotals::name);
  const double batch_s =
      batch != facts.whole.ranges.end() ? batch->durations.quantile_ns(0.5).value_or(0) / kSecond : 0;
  const double lost_s = warm_s(rank, Phase::worker_start) - (static_cast<double>(restarts) * batch_s);
  if (restarts == 0 || lost_s < kWorthFixing * warm_s(rank)) return {};

  auto line = hottest_line(facts.whole, kLoader,
                           [&](const LineTotals& row) { return row.stage == kLoader && row.part != kBatchSpan; });
  Finding finding{.cause = Cause::worker_restart,
                  .target = kLoader,
                  .lost_s = lost_s,
                  .share = ratio(lost_s, warm_s(rank)),
                  .count = restarts,
                  .evidence = WorkerRestart{.first_batch_s = ratio(warm_s(rank, Phase::worker_start), restarts),
                                            .batch_s = batch_s},
                  .line = line ? std::move(line) : loop->line_in(rank, Phase::worker_start)};
  finding.fixes = {removing_fix(facts, Setting::persistent_workers, kOn, finding)};
  return exposed(facts, finding, Idle::input);
}

}  // namespace stallwatch
