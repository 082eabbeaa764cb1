// Which stage sets the job's pace, and what the rules for each cause go by.
#pragma once

#include <optional>
#include <string>

#include "analysis/facts/pipeline.hpp"

namespace stallwatch {

// The bottleneck stage of a steady stretch. It refers to the totals and the pipeline, which must outlive it.
struct Limit {
  const Totals& steady;
  const PipelineReport& pipeline;
  const StageReport& stage;
  const StageTotals& totals;

  [[nodiscard]] std::optional<double> cores() const;  // or the quota, if that is less
  [[nodiscard]] double cores_used() const;
  // This stage alone keeps the machine busy, so no core that is paid for goes to waste.
  [[nodiscard]] bool fills_the_cores() const;
  [[nodiscard]] bool job_fills_the_cores() const;
  // The GIL is mostly free, or there is one core: its holder has lost its core, and processes would do no better.
  [[nodiscard]] bool gil_waits_are_for_cores() const;
  // It and the next stage work in turn, each waiting while the other does.
  [[nodiscard]] bool takes_turns() const;
  // The stage that would set the pace next; null if this one feeds no other and is fed by none.
  [[nodiscard]] const StageReport* runner_up() const;
  // The share of the time that the job would save were this stage no limit, until another stage or the cores are.
  [[nodiscard]] double room_to_gain() const;
};

// Empty if no stage was busy for much of the time.
std::optional<Limit> find_limit(const Totals& steady, const PipelineReport& pipeline);

}  // namespace stallwatch
