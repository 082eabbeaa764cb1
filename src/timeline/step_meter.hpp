// Follows one process's phases and steps.
#pragma once

#include "timeline/totals.hpp"

namespace stallwatch {

class StepMeter {
 public:
  // They pay for caches, allocators and lazy set-up, and say nothing about the rest.
  static constexpr std::int64_t kColdSteps = 2;

  // A phase, rephase, tokens, step, skipped_step or fact event.
  void add(const Event& event);
  // Empty until the process has trained.
  std::optional<RankTotals> close(Nanos end);

  [[nodiscard]] std::optional<Phase> phase() const { return row_.began_ns ? std::optional(row_.phase) : std::nullopt; }
  [[nodiscard]] std::int64_t position() const { return row_.position; }

 private:
  void advance(Nanos time);
  void spend(std::size_t phase, Nanos time);
  void learn(TrainingField fact, std::uint32_t value);
  void end_step(const Event& event);

  RankTotals row_;
  PhaseValues in_step_{};
  Nanos since_ = 0;
  std::int64_t steps_ = 0;
  std::int64_t tokens_ = 0;
};

}  // namespace stallwatch
