// A training loop's record, and what the rules for its findings go by.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/pipeline.hpp"

namespace stallwatch {

using RankFigure = std::function<double(const RankTotals&)>;

struct Loop {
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
  // "rank 1" of several, else "the loop".
  [[nodiscard]] std::string name_of(const RankTotals& rank) const;
};

// Of the warm steps, with the pauses between them.
double warm_s(const RankTotals& rank);
double warm_s(const RankTotals& rank, Phase phase);
double warm_share(const RankTotals& rank, Phase phase);
double ms_per_step(const RankTotals& rank, double seconds);
double exchange_s(const RankTotals& rank);

// Null if it has no row there.
const RankTotals* find_rank(const Totals& totals, std::int64_t rank);

// From the first warm step to the last. Empty if no phases were seen.
std::span<const Totals> training_part(std::span<const Totals> intervals);

}  // namespace stallwatch
