// The decision of --fail-if-slower. A run passes only if no measure shows it slower than allowed.
#include "analysis/comparison.hpp"

namespace stallwatch {
namespace {

// However short or noisy the runs are, a slowdown of more than this is not put down to noise.
constexpr double kMostExcusedPct = 25;

Gate::Result judge_ratio(const SpeedRatio& ratio, double allowed_pct) {
  if (ratio.slower_pct() <= allowed_pct) return Gate::Result::passed;
  if (ratio.is_beyond_noise()) return Gate::Result::slower;
  return ratio.slower_pct() > kMostExcusedPct ? Gate::Result::too_noisy : Gate::Result::within_noise;
}

}  // namespace

Gate check_gate(const Comparison& comparison, double allowed_pct) {
  Gate gate{.ratio = comparison.speedup, .allowed_pct = allowed_pct};
  const bool are_whole =
      comparison.before.completion == Completion::whole && comparison.after.completion == Completion::whole;
  if (comparison.after.completion == Completion::failed) {
    gate.result = Gate::Result::failed;
  } else if (comparison.fallback && !are_whole) {
    gate.result = Gate::Result::incomplete;
  }
  using enum Gate::Measure;
  for (const auto& [measure, ratio] :
       {std::pair{speedup, std::optional(comparison.speedup)}, std::pair{whole_run, comparison.whole_run},
        std::pair{service, comparison.service}}) {
    if (!ratio || !gate.passes()) continue;
    const Gate each{
        .result = judge_ratio(*ratio, allowed_pct), .measure = measure, .ratio = *ratio, .allowed_pct = allowed_pct};
    if (gate.result == Gate::Result::passed || !each.passes()) gate = each;
  }
  return gate;
}

}  // namespace stallwatch
