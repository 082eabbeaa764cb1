// How far a training run has come, how fast it goes, and where its time went.
#pragma once

#include "analysis/facts/loop.hpp"

namespace stallwatch {

// Its phases are those of `lead`.
Training measure_training(const TrainingLoop& loop, const RankTotals& lead);
Throughput measure_step_rate(const TrainingLoop& loop, const RankTotals& lead);

// For steps that come from stallwatch.step(), or from the progress bar of a framework with no hook.
std::optional<Training> measure_plain_steps(const Run& run, const RunSummary& facts, const Totals& whole);

// The seconds from the end of `intervals` to step `total`.
Figure estimate_time_left(std::span<const Totals> intervals, const RankTotals& rank, std::int64_t total);

// For a job that only logs its loss with a step.
std::optional<Training> measure_steps_of_loss(const Run& run, const Measurements& measured);

}  // namespace stallwatch
