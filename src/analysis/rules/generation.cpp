// What slows a job that generates text.
#include <cmath>

#include "analysis/prediction/workload_estimates.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

constexpr double kWorthFixingInGeneration = 0.25;

const GenerationReport* judged_generation(const Facts& facts) {
  const auto& generation = facts.measured.generation;
  return generation && generation->is_the_job && generation->steady.requests > 0 ? &*generation : nullptr;
}

Finding about_generation(const Facts& facts, Cause cause, Priority priority, double share) {
  const GenerationReport& generation = facts.measured.generation.value();
  return {.cause = cause,
          .priority = priority,
          .target = "generate",
          .lost_s = share * generation.length_s,
          .share = share,
          .confidence = generation.length_s >= 1 ? Confidence::high : Confidence::low};
}

Findings with_estimate(const Facts& facts, Cause cause, Fix fix, const replay::Change& change) {
  fix.prediction.gain = WorkloadEstimator(facts.measured).estimate(change);
  if (fix.prediction.gain) fix.basis = Basis::estimated;
  fix.line = facts.measured.generation.value().line;
  Finding finding = about_generation(facts, cause, Priority::root_cause, 0);
  finding.lost_s = fix.prediction.gain.value_or(Gain{}).saves_s;
  finding.fixes = {std::move(fix)};
  return {finding};
}

}  // namespace

Findings find_no_kv_cache(const Facts& facts) {
  constexpr std::int64_t kFewestSteps = 8;
  const auto& generation = facts.measured.generation;
  if (!generation) return {};
  const GenerationTotals& row = generation->steady;
  if (2 * row.uncached_requests <= row.requests || row.decode_steps < kFewestSteps * row.requests) return {};
  Findings findings = with_estimate(facts, Cause::no_kv_cache, untested_fix(facts, Setting::use_cache, kOn),
                                    {.kind = replay::ChangeKind::setting, .name = "use_cache", .other = kOn});
  if (generation->is_the_job) return findings;
  findings.front().priority = Priority::waste;
  return findings.front().fixes.front().prediction.speedup() >= kLeastGain ? findings : Findings{};
}

Findings find_small_batch(const Facts& facts) {
  constexpr double kSmall = 8;
  constexpr double kWorthBatching = 1.3;
  const GenerationReport* generation = judged_generation(facts);
  if (generation == nullptr || generation->batch_size >= kSmall) return {};
  const GenerationTotals& row = generation->steady;
  // Prompts can be batched only if they are waiting. A server's are not unless it is nearly always generating.
  if (row.requests < 3 || 2 * row.uncached_requests > row.requests ||
      generation->busy_share < (facts.measured.server || row.streamed_requests > 0 ? 0.9 : 0.5))
    return {};
  const std::int64_t size = std::min<std::int64_t>(row.prompts, generation->is_on_gpu ? 32 : 16);
  Fix fix = untested_fix(facts, Setting::batch_size, std::to_string(size));
  if (find_value(facts.measured.run.settings, "uses_pipeline")) fix.callee = "pipeline";
  fix.from = std::to_string(std::llround(generation->batch_size.value_or(1)));
  Findings findings = with_estimate(facts, Cause::small_batch, std::move(fix),
                                    {.kind = replay::ChangeKind::batch_size, .value = static_cast<double>(size)});
  const Gain gain = findings.front().fixes.front().prediction.gain.value_or(Gain{});
  return gain.speedup >= kWorthBatching && gain.low >= 1 ? findings : Findings{};
}

Findings find_generation_padding(const Facts& facts) {
  const GenerationReport* generation = judged_generation(facts);
  if (generation == nullptr) return {};
  const GenerationTotals& row = generation->steady;
  const double prefill = generation->busy_share * generation->prefill_share;
  const double in_prompts = prefill * generation->prompt_padding_share;
  const double in_answers = (generation->busy_share - prefill) * generation->finished_share;
  if (in_prompts + in_answers < kWorthFixingInGeneration) return {};
  Finding finding = about_generation(facts, Cause::padding, Priority::root_cause, in_prompts + in_answers);
  const double trimmable = prefill * ratio(row.trimmable_positions, row.prompt_positions);
  finding.evidence = GenerationPadding{.is_in_answers = in_answers > in_prompts};
  if (in_answers > in_prompts) return {finding};
  // Sorting leaves some padding.
  const bool trims = 2 * trimmable > in_prompts;
  finding.fixes = {estimated_fix(facts, trims ? Setting::trim_padding : Setting::sort_prompts, kOn,
                                 trims ? trimmable : 0.7 * in_prompts)};
  return {finding};
}

std::optional<Finding> judge_generation(const Facts& facts) {
  using enum GenerationWork::Part;
  const auto& generation = facts.measured.generation;
  if (!generation || !generation->is_the_job || !generation->tokens_per_s) return std::nullopt;
  const auto [share, part] = std::max({std::pair{generation->sampling_share, sampling},
                                       {generation->streamer_share, streamer},
                                       {generation->tokenizer_share, tokenizer}});
  const bool is_waste = share >= kWorthFixingInGeneration;
  // If the job's own code takes most of the time, the rules of pipelines name it.
  if (!is_waste && generation->busy_share < 0.6) return std::nullopt;
  Finding finding = about_generation(facts, Cause::stage_cpu, is_waste ? Priority::waste : Priority::bound,
                                     is_waste ? share : generation->busy_share);
  finding.evidence = GenerationWork{.part = is_waste ? part : model};
  if (!is_waste) finding.lost_s = 0;
  if (!facts.limit) return finding;
  const StageReport& stage = facts.limit->stage;
  finding.stage = stage.name;
  if (is_waste && stage.time.outside >= share / 2) finding.cause = Cause::stage_wait;
  if (stage.hot_lines && !stage.hot_lines->empty())
    finding.line = {.owner = stage.name, .line = stage.hot_lines->front()};
  return finding;
}

}  // namespace stallwatch
