// The loader's workers are started again for each epoch.
#include <algorithm>
#include <format>

#include "analysis/hot_lines.hpp"
#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Finding> find_worker_restart(const Loop& loop) {
  constexpr double kWorthFixing = 0.1;
  const RankTotals& rank = loop.most([](const RankTotals& each) { return warm_s(each, Phase::worker_start); });
  const std::int64_t restarts = rank.pauses[index_of(Phase::worker_start)];
  // Workers that stay alive still have each epoch's first batch to make.
  const auto batch = std::ranges::find(loop.whole.ranges, "loader: batch", &RangeTotals::name);
  const double batch_s = batch != loop.whole.ranges.end() ? batch->durations.quantile_ns(0.5).value_or(0) / kSecond : 0;
  const double lost_s = warm_s(rank, Phase::worker_start) - (static_cast<double>(restarts) * batch_s);
  if (restarts == 0 || lost_s < kWorthFixing * warm_s(rank)) return std::nullopt;

  auto line = hottest_line(loop.whole, kLoader,
                           [](const LineTotals& row) { return row.stage == kLoader && row.part != "loader: batch"; });
  return Finding{
      .cause = "worker_restart",
      .target = kLoader,
      .lost_s = lost_s,
      .summary = std::format("The loader's workers start again each epoch, which takes {} of the time.",
                             format_percent(ratio(lost_s, warm_s(rank)))),
      .evidence = std::format(
          "{} times, an epoch's first batch came from new workers and took {}; making a batch takes {}.", restarts,
          format_duration(ratio(warm_s(rank, Phase::worker_start), restarts)), format_duration(batch_s)),
      .remedy = std::format("Set {}, and make the loader only once. The gain begins with the second epoch.",
                            setting_names(loop).persistent_workers),
      .line = line ? std::move(line) : loop.line_in(rank, Phase::worker_start)};
}

}  // namespace stallwatch
