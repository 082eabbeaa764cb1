// Python's garbage collector stops the loop.
#include <algorithm>
#include <format>

#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Finding> find_gc(const Loop& loop) {
  constexpr double kWorthFixing = 0.1;
  // One full collection of what the imports left is normal, and is much of a short run.
  constexpr double kOneCollection = 0.5;
  const RankTotals& rank = loop.most([](const RankTotals& each) { return warm_s(each, Phase::gc); });
  const double own_s = warm_s(rank, Phase::gc);
  double others_s = -own_s;
  for (const RankTotals* each : loop.ranks) others_s += warm_s(*each, Phase::gc);
  const double waited_s = std::min(others_s, exchange_s(rank));
  const double lost_s = own_s + waited_s;
  if (lost_s < kWorthFixing * warm_s(rank) || own_s < kOneCollection) return std::nullopt;

  const bool takes_turns = waited_s > own_s / 4;
  return Finding{
      .cause = "gc",
      .target = kTrainer,
      .lost_s = lost_s,
      .summary = std::format("Pauses for Python's garbage collector take {} of the time.",
                             format_percent(ratio(lost_s, warm_s(rank)))),
      .evidence = takes_turns
                      ? std::format("Each rank collects at other steps while the rest wait: {} collected for {} "
                                    "and waited up to {} for the others to. No rank is at fault.",
                                    loop.name_of(rank), format_duration(own_s), format_duration(waited_s))
                      : std::format("Collections stopped {} for {}.", loop.name_of(rank), format_duration(own_s)),
      .remedy = loop.ranks.size() > 1
                    ? "Call gc.freeze() after set-up; or gc.disable(), with gc.collect() on the same "
                      "step in every rank."
                    : "Call gc.freeze() after set-up, so that long-lived objects are not walked again.",
      .line = loop.line_in(rank, Phase::gc)};
}

}  // namespace stallwatch
