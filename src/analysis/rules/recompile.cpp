// torch.compile keeps compiling the model again.
#include "analysis/rules/rules.hpp"

namespace stallwatch {

Findings find_recompile(const Facts& facts) {
  constexpr double kWorthFixing = 0.1;
  // Once for an evaluation and once for an epoch's short last batch is the usual price.
  constexpr std::int64_t kMoreThanUsual = 3;
  constexpr std::size_t kPhase = index_of(Phase::recompile);
  const TrainingLoop* loop = facts.steady_loop();
  if (loop == nullptr) return {};
  const RankTotals& rank = loop->most([](const RankTotals& each) { return warm_s(each, Phase::recompile); });
  const double share = warm_share(rank, Phase::recompile);
  if (rank.pauses[kPhase] < kMoreThanUsual || share < kWorthFixing) return {};
  return exposed(facts,
                 {.cause = Cause::recompile,
                  .target = kTrainer,
                  .lost_s = seconds(rank.phase_ns[kPhase]),
                  .share = share,
                  .count = rank.pauses[kPhase],
                  .evidence = Recompiles{.last_step = rank.last_pause_at[kPhase] + 1},
                  .line = loop->line_in(rank, Phase::recompile),
                  // The record does not say what changed, so it is not known that dynamic shapes would help.
                  .fixes = {untested_fix(facts, Setting::compile, "dynamic")}},
                 Idle::pause);
}

}  // namespace stallwatch
