// The hang rule's clock: how long the job has made no progress, how long it may, and whether the evidence has held.
#pragma once

#include <map>
#include <set>

#include "analysis/guard/observation.hpp"

namespace stallwatch {

class HangDetector {
 public:
  HangDetector(Nanos timeout, std::optional<std::int64_t> total_steps) : timeout_(timeout), total_steps_(total_steps) {}

  // Takes each interval in turn. It is empty while the job has never progressed and is not deadlocked.
  std::optional<RuleState> read(const Observation& now);
  void start_over();
  [[nodiscard]] bool do_all_ranks_wait() const { return do_all_ranks_wait_; }

 private:
  // What is known of the stall that is going on.
  struct Current {
    Nanos still_ns = 0;
    Nanos idle_ns = 0;  // the part of that since it last computed or changed its phase
    std::optional<Nanos> looked_at;
    std::optional<Nanos> stuck_since;  // every look since then has found evidence
    int looks_with_evidence = 0;
    Stall stall;
    Nanos known_pause_ns = 0;
    std::set<std::uint64_t> places;
  };

  void count(const Observation& now, bool pauses);
  void look(const Observation& now);
  [[nodiscard]] bool has_allowance(const Observation& now) const;

  Nanos timeout_;
  std::optional<std::int64_t> total_steps_;
  std::optional<Nanos> progressed_at_;
  Current current_;
  std::map<std::uint64_t, Nanos> pauses_;  // the longest stall that has ended by itself, by where a thread stood in it
  bool was_pausing_ = false;
  bool do_all_ranks_wait_ = false;
};

}  // namespace stallwatch
