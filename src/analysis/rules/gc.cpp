// Python's garbage collector stops the training loop.
#include "analysis/rules/rules.hpp"

namespace stallwatch {

Findings find_gc(const Facts& facts) {
  constexpr double kWorthFixing = 0.1;
  // One full collection of what the imports left is normal, and is much of a short run.
  constexpr double kOneCollectionS = 0.5;
  const TrainingLoop* loop = facts.steady_loop();
  if (loop == nullptr) return {};
  const RankTotals& rank = loop->most([](const RankTotals& each) { return warm_s(each, Phase::gc); });
  const double own_s = warm_s(rank, Phase::gc);
  double others_s = -own_s;
  for (const RankTotals* each : loop->ranks) others_s += warm_s(*each, Phase::gc);
  const double waited_s = std::min(others_s, exchange_s(rank));
  Finding finding{.cause = Cause::gc,
                  .target = kTrainer,
                  .lost_s = own_s + waited_s,
                  .share = ratio(own_s + waited_s, warm_s(rank)),
                  .evidence = GcPauses{.rank = rank.rank, .own_s = own_s, .waited_s = waited_s},
                  .line = loop->line_in(rank, Phase::gc)};
  if (finding.share < kWorthFixing || own_s < kOneCollectionS) return {};
  finding.fixes = {removing_fix(facts, Setting::gc, kOff, finding)};
  return exposed(facts, finding, Idle::pause);
}

}  // namespace stallwatch
