// Libraries' thread pools make far more threads ready to run than there are cores, or spin on cores that others need.
#include <cmath>

#include "analysis/rules/rules.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

Findings find_crowded_cores(const Facts& facts) {
  constexpr double kCrowded = 1.5;  // This is in threads for each core.
  constexpr double kNegligibleCores = 0.2;
  constexpr double kPoolsQueue = 0.25;
  const Totals& steady = facts.steady;
  const bool is_judged = facts.loop ? facts.steady_loop() != nullptr : facts.limit.has_value();
  if (!is_judged || !steady.job.cores || steady.stages.empty() || !find_affinity(facts).empty()) return {};
  const auto cores = static_cast<double>(*steady.job.cores);
  const auto threads = [&](Nanos time) { return ratio(time, steady.covered_ns); };
  double running = 0;
  double queued = 0;
  for (const StageTotals& stage : steady.stages) {
    running += threads(stage.cpu_ns + stage.helper_cpu_ns);
    queued += threads(stage.run_queue_ns + stage.helper_run_queue_ns);
  }
  const StageTotals& stage = *std::ranges::max_element(steady.stages, {}, &StageTotals::helper_run_queue_ns);
  const double pools_queued = threads(stage.helper_run_queue_ns);
  // With few of the cores its own, the job queues behind other programs.
  if (running + queued < kCrowded * cores || pools_queued < kPoolsQueue * cores || running < 0.7 * cores) return {};

  // XLA runs a step on its own pool while the loop dispatches the next, and has no setting for that pool's size.
  if (runs_on_jax(facts.measured.run) && !current_count(facts.measured.run, Setting::threads) &&
      (stage.name == kTrainer || stage.replicas == 1))
    return {};
  // Outside training, a stage's helpers may as well be programs that it has started.
  const auto pool = find_thread_pool(facts, stage.name);
  if (!facts.loop &&
      (!pool || pool->threads == 1 || static_cast<double>(pool->threads * stage.replicas) < kCrowded * cores))
    return {};

  const double left_for_the_model = cores - (running - threads(stage.cpu_ns + stage.helper_cpu_ns));
  const std::int64_t fitting =
      std::max<std::int64_t>(std::llround(std::floor(ratio(left_for_the_model + kNegligibleCores, stage.replicas))), 1);
  // Spinning looks like work, so the record cannot tell how much fewer threads would gain.
  Fix fix = pool || stage.name == kTrainer ? untested_fix(facts, Setting::threads, std::to_string(fitting))
                                           : untested_fix(facts, Setting::worker_threads, "1");
  if (pool) fix = for_pool(std::move(fix), *pool);
  return exposed(
      facts, {.cause = Cause::oversubscription,
              .priority = facts.loop ? Priority::waste : Priority::root_cause,
              .target = stage.name,
              .lost_s = facts.stretch.length() * std::min(2 * pools_queued, queued) / (running + queued),
              .evidence = CrowdedCores{.ready_threads = running + queued, .queued_pool_threads = pools_queued},
              .line = hottest_line(steady, stage.name, [&](const LineTotals& row) { return row.stage == stage.name; }),
              .fixes = {fix},
              // If the pools are in the workers, more workers would make it worse.
              .explains = stage.name != kTrainer ? std::vector{Cause::input} : std::vector<Cause>{}});
}

std::optional<Finding> find_spinning_pool(const Facts& facts, const ModelFacts& model) {
  constexpr double kMuchOfACore = 0.2;
  constexpr double kMuchOfItsTime = 0.25;
  const Totals& steady = facts.steady;
  const auto calls = std::ranges::find(steady.ranges, model.name, &RangeTotals::name);
  if (calls == steady.ranges.end() || !model.pool_threads) return std::nullopt;
  // This is a lower bound, as if every thread had worked all through every run.
  const double spun_ns = static_cast<double>(calls->pool_cpu_ns) -
                         (static_cast<double>(*model.pool_threads) * static_cast<double>(calls->total_ns));
  const double spun_cores = ratio(spun_ns, steady.covered_ns);
  const auto& stages = facts.pipeline.stages;
  const auto victim =
      std::ranges::max_element(stages, {}, [](const StageReport& stage) { return stage.time.core_wait; });
  if (spun_cores < kMuchOfACore || victim == stages.end() || victim->time.core_wait < 0.1) return std::nullopt;
  const double share = std::min(ratio(spun_cores, steady.job.cores.value_or(1)), victim->time.core_wait);
  const Finding bottleneck = find_bottleneck(facts).front();
  // A stage that computes nearly all the time stays the bottleneck without the spinning.
  const auto slowest = std::ranges::find(stages, bottleneck.stage, &StageReport::name);
  const bool is_held_up = slowest != stages.end() && slowest->time.core_wait >= kMuchOfItsTime;
  const bool explains_it = bottleneck.cause == Cause::cores || (bottleneck.cause == Cause::stage_cpu && is_held_up);
  return Finding{.cause = Cause::oversubscription,
                 .priority = explains_it ? Priority::root_cause : Priority::minor,
                 .target = model.name,
                 .stage = bottleneck.stage,
                 .lost_s = share * seconds(steady.covered_ns),
                 .share = victim->time.core_wait,
                 .evidence = SpinningPool{.cores = spun_cores, .victim = victim->name},
                 .fixes = {estimated_fix(facts, Setting::spinning, kOff, share)},
                 .confidence = Confidence::high};
}

}  // namespace

Findings find_oversubscription(const Facts& facts) {
  Findings findings = find_crowded_cores(facts);
  const bool is_crowded = !facts.loop && !findings.empty();
  for (const ModelFacts& model : facts.run.inference.models) {
    if (std::ranges::contains(findings, model.name, &Finding::target) || is_crowded) continue;
    if (auto finding = find_spinning_pool(facts, model)) findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace stallwatch
