// Sums the events of one process's step tracker into a row of totals for each interval.
#pragma once

#include "timeline/detail.hpp"

namespace stallwatch {

class StepMeter {
 public:
  // The first steps pay for caches, allocators and lazy set-up, so they say nothing about the rest.
  static constexpr std::int64_t kColdSteps = 2;

  // Takes a phase, rephase, tokens, step, skipped_step or fact event, in order of time. `profiled` is the time of
  // the latest profile on this host, which slows every rank. It has no end while the profile lasts.
  void add(const Event& event, std::optional<TimeRange> profiled = {});
  // Returns the totals since the last call, or nothing until the process has trained.
  std::optional<RankTotals> close(Nanos end);

  [[nodiscard]] std::optional<Phase> phase() const { return row_.began_ns ? std::optional(row_.phase) : std::nullopt; }
  [[nodiscard]] std::int64_t position() const { return row_.position; }

 private:
  void advance(Nanos time);
  void spend(std::size_t phase, Nanos time);
  void learn(TrainingField fact, std::uint32_t value);
  void end_step(const Event& event, std::optional<TimeRange> profiled);

  RankTotals row_;
  PhaseValues in_step_{};
  Nanos since_ = 0;
  std::int64_t steps_ = 0;
  std::int64_t tokens_ = 0;
  std::optional<std::int64_t> padding_;
};

}  // namespace stallwatch
