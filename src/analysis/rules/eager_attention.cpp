// A transformers model on a CPU spends much of its time in eager attention, which has a fused replacement.
#include "analysis/facts/samples.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {

Findings find_eager_attention(const Facts& facts) {
  constexpr double kWorthFixing = 0.3;
  // The fused kernel does the same multiplications, but never stores the matrix of scores.
  constexpr double kSavedByFusing = 0.5;
  if (!facts.limit || facts.device || current_value(facts.measured.run, Setting::attention) != "eager") return {};
  const StageReport& stage = facts.limit->stage;
  double share = known_share(facts.steady, stage.name, known_frame::kEagerAttention) * stage.time.busy();
  // The backward pass has no Python frames, and is taken to divide as the forward pass does.
  if (const TrainingLoop* loop = facts.steady_loop())
    share *= 1 + ratio(warm_s(loop->first(), Phase::backward), warm_s(loop->first(), Phase::forward));
  share = std::min(share, stage.time.busy());
  if (share < kWorthFixing) return {};
  return {{.cause = Cause::eager_attention,
           .priority = facts.loop ? Priority::waste : Priority::root_cause,
           .target = stage.name,
           .lost_s = share * facts.stretch.length(),
           .share = share,
           .fixes = {estimated_fix(facts, Setting::attention, "sdpa", kSavedByFusing * share)}}};
}

}  // namespace stallwatch
