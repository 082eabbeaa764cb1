// Memory keeps growing. That is a danger if it will be full before the job ends.
#include "analysis/facts/memory.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {

Findings find_memory_growth(const Facts& facts) {
  constexpr double kUsualRunS = 12 * kHour;
  constexpr double kShortestToBeSureS = 10;
  const Measurements& measured = facts.measured;
  const Intervals settled = after_startup(facts.run, facts.steady_intervals);
  const Seconds stretch{.from = settled.empty() ? 0 : seconds(settled.front().begin_ns),
                        .to = seconds(facts.whole.end_ns)};
  if (auto copied = find_copied_pages(facts.run.intervals)) {
    copied->stretch = stretch;
    return {*copied};
  }
  const auto& growth = measured.memory.growth;
  if (!growth || growth->full_in_s > kFarOffS) return {};
  // A job that has finished was in no danger, but a longer run of it would be.
  const double left_s = measured.training ? measured.training->eta_s.value_or(kUsualRunS) : kUsualRunS;
  const double horizon_s = measured.run.state == "finished" ? kHour : 2 * left_s;
  const MemoryKind kind = growth->last.kind;
  const bool is_a_danger = growth->full_in_s && *growth->full_in_s < horizon_s;
  if (!is_a_danger && measured.maps_are_the_job) return {};  // A map keeps its results.
  return {{.cause = Cause::memory_growth,
           .priority = is_a_danger ? Priority::danger : Priority::minor,
           .target = growth->process           ? growth->process->name
                     : kind == MemoryKind::ram ? "memory"
                     : kind == MemoryKind::shm ? "/dev/shm"
                                               : "gpu",
           .confidence = stretch.length() < kShortestToBeSureS ? Confidence::low : Confidence::high,
           .stretch = stretch}};
}

}  // namespace stallwatch
