#include "analysis/facts/loop.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/facts/hot_lines.hpp"
#include "analysis/facts/metrics.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

double ms_in(const RankTotals& rank, std::span<const Phase> phases) {
  double time = 0;
  for (const Phase phase : phases) time += warm_s(rank, phase);
  return ms_per_step(rank, time);
}

}  // namespace

const RankTotals& TrainingLoop::most(const RankFigure& figure) const {
  return *std::ranges::max(ranks, {}, [&](const RankTotals* rank) { return figure(*rank); });
}

const RankTotals& TrainingLoop::typical(const RankFigure& figure) const {
  auto sorted = ranks;
  std::ranges::sort(sorted, {}, [&](const RankTotals* rank) { return figure(*rank); });
  return *sorted[(sorted.size() - 1) / 2];
}

double TrainingLoop::median_of_others(const RankTotals& rank, const RankFigure& figure) const {
  std::vector<double> values;
  for (const RankTotals* other : ranks) {
    if (other != &rank) values.push_back(figure(*other));
  }
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

bool TrainingLoop::ranks_are_alike() const {
  constexpr double kUnevenShards = 0.1;
  const auto has_loss = [&](const RankTotals& rank) {
    return std::ranges::any_of(whole.metrics, [&](const MetricTotals& metric) {
      return metric.rank == rank.rank && metric.name == kAutomaticLoss;
    });
  };
  return std::ranges::all_of(ranks, [&](const RankTotals* rank) {
    return has_loss(*rank) == has_loss(first()) &&
           std::abs(rank->parameters - first().parameters) <= kUnevenShards * first().parameters;
  });
}

std::string TrainingLoop::setting(std::string_view name) const { return find_value(facts.settings, name).value_or(""); }

const StageReport* TrainingLoop::stage(std::string_view name) const {
  const auto found = std::ranges::find(pipeline.stages, name, &StageReport::name);
  return found != pipeline.stages.end() ? &*found : nullptr;
}

std::optional<BlamedLine> TrainingLoop::line_in(const RankTotals& rank, Phase phase) const {
  return hottest_line(whole, name_of(phase),
                      [&](const LineTotals& row) { return row.rank == rank.rank && row.part == name_of(phase); });
}

double warm_s(const RankTotals& rank) { return seconds(std::ranges::fold_left(rank.warm_ns, Nanos{0}, std::plus{})); }
double warm_s(const RankTotals& rank, Phase phase) {
  return seconds(std::max<Nanos>(rank.warm_ns[index_of(phase)], 0));
}
double warm_share(const RankTotals& rank, Phase phase) { return ratio(warm_s(rank, phase), warm_s(rank)); }
double ms_per_step(const RankTotals& rank, double seconds) { return ratio(1000 * seconds, rank.warm_steps); }

double exchange_s(const RankTotals& rank) {
  return warm_s(rank, Phase::forward_exchange) + warm_s(rank, Phase::backward_exchange) +
         warm_s(rank, Phase::other_exchange);
}

double excess_ms(const TrainingLoop& loop, const RankTotals& rank, std::span<const Phase> phases) {
  const auto ms = [&](const RankTotals& each) { return ms_in(each, phases); };
  return ms(rank) - loop.median_of_others(rank, ms);
}

// With NCCL the host does not block in a collective, so only a wait for input stands out.
double lateness_ms(const TrainingLoop& loop, const RankTotals& rank) {
  return std::max(excess_ms(loop, rank, kOwnWork), excess_ms(loop, rank, std::array{Phase::input}));
}

const RankTotals* slow_rank(const TrainingLoop& loop) {
  constexpr double kWorthFixing = 0.2;
  if (loop.ranks.size() < 2 || !loop.ranks_are_alike()) return nullptr;
  const RankTotals& busiest = loop.most([](const RankTotals& each) { return ms_in(each, kOwnWork); });
  const RankTotals& starved = loop.most([](const RankTotals& each) { return ms_in(each, std::array{Phase::input}); });
  const RankTotals& rank = lateness_ms(loop, starved) > lateness_ms(loop, busiest) ? starved : busiest;
  const bool is_slow = rank.warm_steps > 0 && lateness_ms(loop, rank) >= kWorthFixing * ms_per_step(rank, warm_s(rank));
  return is_slow ? &rank : nullptr;
}

const RankTotals* find_rank(const Totals& totals, std::int64_t rank) {
  const auto row = std::ranges::find(totals.ranks, rank, &RankTotals::rank);
  return row != totals.ranks.end() ? &*row : nullptr;
}

std::span<const Totals> training_part(std::span<const Totals> intervals) {
  constexpr std::size_t kEnoughToTrim = 6;
  const auto has_warm_steps = [](const Totals& interval) {
    return std::ranges::any_of(interval.ranks,
                               [](const RankTotals& rank) { return rank.began_ns && rank.warm_steps > 0; });
  };
  const auto first = std::ranges::find_if(intervals, has_warm_steps);
  if (first == intervals.end()) return {};
  const std::span<const Totals> part(first, std::ranges::find_last_if(intervals, has_warm_steps).begin() + 1);
  return part.size() >= kEnoughToTrim ? part.subspan(1, part.size() - 2) : part;
}

}  // namespace stallwatch
