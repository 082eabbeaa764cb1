// The state of the hang rule: how long the job has made no progress, how long is allowed, and whether the evidence
// persists.
#pragma once

#include <map>
#include <set>

#include "analysis/guard/observation.hpp"

namespace stallwatch {

class HangDetector {
 public:
  HangDetector(Nanos timeout, std::optional<std::int64_t> total_steps) : timeout_(timeout), total_steps_(total_steps) {}

  // Call this once per interval. Returns nothing while the job has never progressed and is not deadlocked.
  std::optional<RuleState> read(const Observation& now);
  void reset();
  [[nodiscard]] bool do_all_ranks_wait() const { return do_all_ranks_wait_; }

 private:
  // What is known about the current stall.
  struct Current {
    Nanos still_ns = 0;
    Nanos idle_ns = 0;  // The part of `still_ns` since the job last computed or changed phase.
    std::optional<Nanos> inspected_at;
    std::optional<Nanos> stuck_since;  // Every inspection since this time has found evidence.
    int inspections_with_evidence = 0;
    Stall stall;
    Nanos known_pause_ns = 0;
    std::set<std::uint64_t> places;
  };

  void count(const Observation& now, bool pauses);
  void inspect(const Observation& now);
  [[nodiscard]] bool has_allowance(const Observation& now) const;

  Nanos timeout_;
  std::optional<std::int64_t> total_steps_;
  std::optional<Nanos> progressed_at_;
  Current current_;
  // The longest stall that ended by itself, for each code location that a thread was at during it.
  std::map<std::uint64_t, Nanos> pauses_;
  bool was_pausing_ = false;
  bool do_all_ranks_wait_ = false;
};

}  // namespace stallwatch
