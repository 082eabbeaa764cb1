// torch.compile keeps compiling the model again.
#include <format>

#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Finding> find_recompile(const Loop& loop) {
  constexpr double kWorthFixing = 0.1;
  // Once for an evaluation and once for an epoch's short last batch is the usual price.
  constexpr std::int64_t kMoreThanUsual = 3;
  const RankTotals& rank = loop.most([](const RankTotals& each) { return warm_s(each, Phase::recompile); });
  const std::int64_t steps = rank.pauses[index_of(Phase::recompile)];
  if (steps < kMoreThanUsual || warm_share(rank, Phase::recompile) < kWorthFixing) return std::nullopt;
  const double lost_s = seconds(rank.phase_ns[index_of(Phase::recompile)]);
  return Finding{
      .cause = "recompile",
      .target = kTrainer,
      .lost_s = lost_s,
      .summary = std::format("torch.compile keeps compiling again, which takes {} of the time.",
                             format_percent(warm_share(rank, Phase::recompile))),
      .evidence =
          std::format("After warm-up it recompiled in {} steps, the last at step {}; recompiles took {} in all.", steps,
                      rank.last_pause_at[index_of(Phase::recompile)] + 1, format_duration(lost_s)),
      .remedy =
          "If shapes vary, use torch.compile(dynamic=True) or a few length buckets. TORCH_LOGS=recompiles says "
          "what changed.",
      .line = loop.line_in(rank, Phase::recompile)};
}

}  // namespace stallwatch
