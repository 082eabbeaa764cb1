// What the guard's rules get to see at the end of each interval, and what each makes of it.
#pragma once

#include <algorithm>
#include <functional>

#include "analysis/guard/stall.hpp"
#include "timeline/progress_meter.hpp"

namespace stallwatch {

struct Observation {
  const Totals& interval;
  const ProgressMeter& progress;
  std::int64_t moved_bytes = 0;
  // Looks at the job's threads, which is costly. What they have done counts from the given time on.
  std::function<std::vector<ThreadView>(Nanos since)> look;
  // False while some rank on another host progresses or cannot be seen.
  std::function<bool()> do_other_hosts_wait = [] { return true; };

  [[nodiscard]] bool has_progress() const { return progress.progressed_at() >= interval.begin_ns; }
};

struct RuleState {
  double level = 0;  // the rule trips at 1
  std::string fault;
  std::string doubt;  // why that is no ground to stop the job; empty if it is
};

// A longer interval means that the recorder was suspended too, which is no fault of the job's.
inline Nanos awake_time(const Totals& interval) { return std::min(interval.covered_ns, kSecond); }

}  // namespace stallwatch
