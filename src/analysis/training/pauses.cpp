// Evaluations and checkpoints that keep coming round.
#include <format>

#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

std::optional<Finding> find_pause(const Loop& loop, Phase pause, double worth_fixing, const char* plural) {
  const RankTotals& rank = loop.most([&](const RankTotals& each) { return warm_s(each, pause); });
  const std::int64_t count = rank.pauses[index_of(pause)];
  // One after the last step has not been counted to a step.
  const double lost_s = seconds(rank.phase_ns[index_of(pause)]);
  const bool recurs = count > 1 || (count == 1 && lost_s > 1.5 * warm_s(rank, pause));
  if (!recurs || warm_share(rank, pause) < worth_fixing) return std::nullopt;

  const double period =
      count > 1 ? ratio(rank.last_pause_at[index_of(pause)] - rank.first_pause_at[index_of(pause)], count - 1)
                : static_cast<double>(rank.first_pause_at[index_of(pause)]);
  const bool is_alone = loop.ranks.size() > 1 && 2 * loop.median_of_others(rank, [&](const RankTotals& each) {
    return warm_s(each, pause);
  }) < warm_s(rank, pause);
  return Finding{
      .cause = name_of(pause),
      .target = kTrainer,
      .lost_s = lost_s,
      .summary = std::format("{} take {} of the time.", plural, format_percent(warm_share(rank, pause))),
      .evidence = std::format("Training stops for {} every {}.{}", format_duration(ratio(warm_s(rank, pause), count)),
                              period < 1.5 ? "step" : std::format("{:.0f} steps", period),
                              is_alone ? " Only " + loop.name_of(rank) + " does it; the others wait for it." : ""),
      .line = loop.line_in(rank, pause)};
}

}  // namespace

std::optional<Finding> find_checkpoint(const Loop& loop) {
  auto finding = find_pause(loop, Phase::checkpoint, 0.1, "Checkpoints");
  if (finding) {
    finding->remedy = std::format("{}, or in the background (torch.distributed.checkpoint.async_save).",
                                  setting_names(loop).save_less);
  }
  return finding;
}

std::optional<Finding> find_evaluation(const Loop& loop) {
  auto finding = find_pause(loop, Phase::evaluation, 0.2, "Evaluations");
  if (!finding) return finding;
  finding->remedy = std::format("{}, or on less data.", setting_names(loop).evaluate_less);
  const StageReport* loader = loop.stage(kEvaluationLoader);
  if (loader != nullptr && loader->hot_lines && !loader->hot_lines->empty() &&
      loader->time.busy() * warm_s(loop.first()) > 0.5 * finding->lost_s) {
    finding->evidence += " Most of that is its own loader's work.";
    finding->remedy += std::format(" Give its loader more workers ({}).", setting_names(loop).workers);
    finding->line = {.owner = loader->name, .line = loader->hot_lines->front()};
  }
  return finding;
}

}  // namespace stallwatch
