// A model runs on the CPU, whole or in part, though an accelerator was asked for.
#include "analysis/rules/rules.hpp"

namespace stallwatch {

Findings find_cpu_fallback(const Facts& facts) {
  constexpr double kWorthFixing = 0.1;
  constexpr double kMuchOfTheTime = 0.3;
  Findings findings;
  for (const ModelReport& model : facts.measured.models) {
    const double share = model.placement.fallback_share.value_or(0);
    if (model.runs == 0 || share < kWorthFixing) continue;
    const Finding bottleneck = find_bottleneck(facts).front();
    const auto calls = std::ranges::find(facts.steady.ranges, model.name, &RangeTotals::name);
    const bool is_the_bottleneck = calls != facts.steady.ranges.end() &&
                                   bottleneck.stage.value_or(calls->stage) == calls->stage &&
                                   ratio(calls->total_ns, facts.steady.covered_ns) >= kMuchOfTheTime;
    const bool explains_it = !facts.measured.training && bottleneck.cause != Cause::paced_source &&
                             (is_the_bottleneck || bottleneck.cause == Cause::unknown);
    findings.push_back({.cause = Cause::cpu_fallback,
                        .priority = explains_it ? Priority::root_cause : Priority::minor,
                        .target = model.name,
                        .stage = bottleneck.stage,
                        .lost_s = share * model.total_ms / 1000,
                        .share = share,
                        .evidence = model,
                        .confidence = Confidence::high});
  }
  return findings;
}

}  // namespace stallwatch
