// A training loop's record, and what the rules for its findings go by.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/facts/pipeline.hpp"

namespace stallwatch {

using RankFigure = std::function<double(const RankTotals&)>;

struct TrainingLoop {
  const Run& run;
  const RunSummary& facts;
  const Totals& whole;
  const Totals& steady;
  const PipelineReport& pipeline;
  std::vector<const RankTotals*> ranks;  // those with phases, in order; never empty

  [[nodiscard]] const RankTotals& first() const { return *ranks.front(); }
  [[nodiscard]] const RankTotals& most(const RankFigure& figure) const;
  // The lower median, so that of two ranks one alone does not make it.
  [[nodiscard]] const RankTotals& typical(const RankFigure& figure) const;
  [[nodiscard]] double median_of_others(const RankTotals& rank, const RankFigure& figure) const;
  // They hold the same model, unlike the stages of a pipeline-parallel job.
  [[nodiscard]] bool ranks_are_alike() const;

  [[nodiscard]] std::string setting(std::string_view name) const;  // empty if it was not seen
  [[nodiscard]] const StageReport* stage(std::string_view name) const;
  [[nodiscard]] std::optional<BlamedLine> line_in(const RankTotals& rank, Phase phase) const;
  // Whether one jitted call does the whole step, which then counts as its forward pass.
  [[nodiscard]] bool is_jitted() const { return setting("jitted_step") == "true"; }
  [[nodiscard]] bool is_on_gpu() const { return !setting("device").empty() && setting("device") != "cpu"; }
  [[nodiscard]] bool has_compiled() const {
    return setting("compile") == "true" || first().phase_ns[index_of(Phase::compile)] > 0;
  }
};

// Of the warm steps, with the pauses between them.
double warm_s(const RankTotals& rank);
double warm_s(const RankTotals& rank, Phase phase);
double warm_share(const RankTotals& rank, Phase phase);
double ms_per_step(const RankTotals& rank, double seconds);
double exchange_s(const RankTotals& rank);

// These phases are a rank's own work. Evaluations, checkpoints, collections and compiles have findings of their own.
inline constexpr std::array kOwnWork{Phase::input, Phase::forward, Phase::backward, Phase::optimizer, Phase::other};

// Returns how much longer than the other ranks this one takes for those phases, in each step.
double excess_ms(const TrainingLoop& loop, const RankTotals& rank, std::span<const Phase> phases);
double lateness_ms(const TrainingLoop& loop, const RankTotals& rank);
// Returns the rank that holds the others back, or null if none does.
const RankTotals* slow_rank(const TrainingLoop& loop);

// A finding about a rank has this as its target.
inline std::string rank_name(std::int64_t rank) { return "rank " + std::to_string(rank); }

// Null if it has no row there.
const RankTotals* find_rank(const Totals& totals, std::int64_t rank);

// From the first warm step to the last. Empty if no phases were seen.
std::span<const Totals> training_part(std::span<const Totals> intervals);

}  // namespace stallwatch
