// Even the rank that comes last waits long for the exchange.
#include <algorithm>
#include <format>

#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Finding> find_communication(const Loop& loop) {
  constexpr double kWorthFixing = 0.3;
  if (loop.ranks.size() < 2 || !loop.ranks_are_alike()) return std::nullopt;
  const auto unexplained_s = [&](const RankTotals& rank) {
    double waited_s = exchange_s(rank);
    for (const Phase pause : {Phase::evaluation, Phase::checkpoint, Phase::recompile, Phase::worker_start})
      waited_s -=
          warm_s(loop.most([&](const RankTotals& each) { return warm_s(each, pause); }), pause) - warm_s(rank, pause);
    for (const RankTotals* other : loop.ranks) waited_s -= other != &rank ? warm_s(*other, Phase::gc) : 0;
    return waited_s;
  };
  const RankTotals& rank = loop.most([&](const RankTotals& each) { return -unexplained_s(each); });
  const double lost_s = unexplained_s(rank);
  if (lost_s < kWorthFixing * warm_s(rank)) return std::nullopt;

  const Phase where = std::ranges::max({Phase::backward_exchange, Phase::forward_exchange, Phase::other_exchange}, {},
                                       [&](Phase phase) { return warm_s(rank, phase); });
  auto line = loop.line_in(rank, where);
  if (line) line->owner = "exchange";
  return Finding{
      .cause = "communication",
      .target = kTrainer,
      .lost_s = lost_s,
      .summary = std::format("The ranks spend {} of the time exchanging, which their computing does not hide.",
                             format_percent(ratio(lost_s, warm_s(rank)))),
      .evidence = std::format(
          "Every rank waited at least {} a step for collectives, mostly {}, and none is always the last.",
          format_milliseconds(ms_per_step(rank, lost_s)),
          where == Phase::other_exchange ? "outside the model" : std::format("in {}", name_of(reported_as(where)))),
      .remedy = where == Phase::other_exchange
                    ? "Reduce metrics and call barrier() less often than every step, or batch them into one call."
                    : std::format("Exchange less for each sample: use larger batches, {}, or compress gradients.",
                                  setting_names(loop).accumulate),
      .line = std::move(line)};
}

}  // namespace stallwatch
