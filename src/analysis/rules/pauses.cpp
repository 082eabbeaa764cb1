// Evaluations or checkpoints keep interrupting the training.
#include <cmath>

#include "analysis/rules/rules.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

// Suggests the least of 2, 5 and 10 times the interval that brings the pauses well below the threshold.
std::vector<Fix> longer_interval(const Facts& facts, Setting setting, double period_steps, double share,
                                 double threshold) {
  // These two count their intervals in epochs.
  const Framework framework = framework_of(facts.measured.run);
  if (framework == Framework::ultralytics || framework == Framework::keras) return {};
  double factor = 10;
  for (const double each : {5.0, 2.0}) factor = share / each / (1 - share) <= threshold / 2 ? each : factor;
  const std::int64_t period = std::max<std::int64_t>(std::llround(period_steps), 1);
  Fix fix = estimated_fix(facts, setting, std::to_string(period * std::llround(factor)), share * (1 - (1 / factor)));
  fix.from = std::to_string(period);
  if (framework == Framework::lightning && setting == Setting::eval_interval) {
    // Lightning counts this one in batches.
    const auto batches = parse_integer(find_value(facts.measured.run.settings, "gradient_accumulation").value_or(""));
    fix.value_in_code = std::to_string(period * std::llround(factor) * batches.value_or(1));
  }
  return {fix};
}

Findings find_pause(const Facts& facts, Cause cause, Phase phase, Setting interval, double worth_fixing) {
  const TrainingLoop* loop = facts.steady_loop();
  if (loop == nullptr) return {};
  const auto paused_s = [&](const RankTotals& each) { return warm_s(each, phase); };
  const RankTotals& rank = loop->most(paused_s);
  const std::size_t at = index_of(phase);
  const std::int64_t count = rank.pauses[at];
  // A pause after the last step has not been counted to a step.
  const double lost_s = seconds(rank.phase_ns[at]);
  const bool recurs = count > 1 || (count == 1 && lost_s > 1.5 * paused_s(rank));
  if (!recurs || warm_share(rank, phase) < worth_fixing) return {};

  RecurringPause pause{.each_s = ratio(paused_s(rank), count),
                       .period_steps = count > 1 ? ratio(rank.last_pause_at[at] - rank.first_pause_at[at], count - 1)
                                                 : static_cast<double>(rank.first_pause_at[at])};
  if (loop->ranks.size() > 1 && 2 * loop->median_of_others(rank, paused_s) < paused_s(rank))
    pause.only_rank = rank.rank;
  auto line = loop->line_in(rank, phase);
  if (const StageReport* loader = phase == Phase::evaluation ? loop->stage(kEvaluationLoader) : nullptr;
      loader != nullptr && loader->hot_lines && !loader->hot_lines->empty() &&
      loader->time.busy() * warm_s(loop->first()) > 0.5 * lost_s) {
    pause.is_mostly_loading = true;
    line = {.owner = loader->name, .line = loader->hot_lines->front()};
  }
  return {{.cause = cause,
           .target = kTrainer,
           .lost_s = lost_s,
           .share = warm_share(rank, phase),
           .count = count,
           .evidence = pause,
           .line = std::move(line),
           .fixes = longer_interval(facts, interval, pause.period_steps, warm_share(rank, phase), worth_fixing)}};
}

}  // namespace

Findings find_checkpoint(const Facts& facts) {
  return find_pause(facts, Cause::checkpoint, Phase::checkpoint, Setting::save_interval, 0.1);
}

Findings find_evaluation(const Facts& facts) {
  return find_pause(facts, Cause::evaluation, Phase::evaluation, Setting::eval_interval, 0.2);
}

}  // namespace stallwatch
