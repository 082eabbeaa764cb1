// One rank comes late to every exchange, and the others wait for it.
#include <algorithm>
#include <format>

#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

// Evaluations, checkpoints, collections and compiles have findings of their own.
constexpr std::array kOwnWork{Phase::input, Phase::forward, Phase::backward, Phase::optimizer, Phase::other};

double ms_in(const RankTotals& rank, std::span<const Phase> phases) {
  double time = 0;
  for (const Phase phase : phases) time += warm_s(rank, phase);
  return ms_per_step(rank, time);
}

double excess_ms(const Loop& loop, const RankTotals& rank, std::span<const Phase> phases) {
  const auto ms = [&](const RankTotals& each) { return ms_in(each, phases); };
  return ms(rank) - loop.median_of_others(rank, ms);
}

// With NCCL the host does not block in an exchange, so only a wait for input stands out.
double lateness_ms(const Loop& loop, const RankTotals& rank) {
  return std::max(excess_ms(loop, rank, kOwnWork), excess_ms(loop, rank, std::array{Phase::input}));
}

}  // namespace

const RankTotals* slow_rank(const Loop& loop) {
  constexpr double kWorthFixing = 0.2;
  if (loop.ranks.size() < 2 || !loop.ranks_are_alike()) return nullptr;
  const RankTotals& busiest = loop.most([](const RankTotals& each) { return ms_in(each, kOwnWork); });
  const RankTotals& hungriest = loop.most([](const RankTotals& each) { return ms_in(each, std::array{Phase::input}); });
  const RankTotals& rank = lateness_ms(loop, hungriest) > lateness_ms(loop, busiest) ? hungriest : busiest;
  return rank.warm_steps > 0 && lateness_ms(loop, rank) >= kWorthFixing * ms_per_step(rank, warm_s(rank)) ? &rank
                                                                                                          : nullptr;
}

std::optional<Finding> find_slow_rank(const Loop& loop) {
  const RankTotals* rank = slow_rank(loop);
  if (rank == nullptr) return std::nullopt;
  const Phase why =
      std::ranges::max(kOwnWork, {}, [&](Phase phase) { return excess_ms(loop, *rank, std::array{phase}); });
  const double own_ms = ms_per_step(*rank, warm_s(*rank, why));
  const std::string name = loop.name_of(*rank);
  Finding finding{
      .cause = "slow_rank",
      .target = name,
      .lost_s = lateness_ms(loop, *rank) / 1000 * static_cast<double>(rank->warm_steps),
      .summary = std::format("Rank {} holds the other ranks back: {}.", rank->rank,
                             why == Phase::input   ? "it waits for input from its loader"
                             : why == Phase::other ? "it does more outside the model"
                                                   : std::format("its {} phase is slower", name_of(why))),
      .evidence = std::format("Its {} phase took {} a step, against {} on the others, which waited {} a step for it.",
                              name_of(why), format_milliseconds(own_ms),
                              format_milliseconds(own_ms - excess_ms(loop, *rank, std::array{why})),
                              format_milliseconds(loop.median_of_others(
                                  *rank, [](const RankTotals& each) { return ms_per_step(each, exchange_s(each)); }))),
      .remedy = why == Phase::other
                    ? std::format("Do less often, or in the background, what only {} does, such as logging.", name)
                    : std::format("Even out the work (batch by length), and check {}'s device and cores.", name),
      .line = loop.line_in(*rank, why)};
  if (why == Phase::input) {
    Finding input = explain_input(loop, *rank);
    finding.remedy = std::format("Check the data and disk of {}. {}", name, input.remedy);
    finding.line = std::move(input.line);
  }
  return finding;
}

}  // namespace stallwatch
