// The input that the guard's rules get at the end of each interval, and the result that each returns.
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
  // Inspects the job's threads, which is expensive. Their activity counts from the given time.
  std::function<std::vector<ThreadView>(Nanos since)> inspect;
  // Returns false while any rank on another host is making progress or cannot be seen.
  std::function<bool()> do_other_hosts_wait = [] { return true; };

  [[nodiscard]] bool has_progress() const { return progress.progressed_at() >= interval.begin_ns; }
};

struct RuleState {
  double level = 0;  // The rule fires when this reaches 1.
  std::string fault;
  std::string doubt;  // Says why the job must not be stopped even so. It is empty if the job may be stopped.
};

// Caps an interval at a second. A longer one means that the recorder was suspended too, which is not the job's fault.
inline Nanos awake_time(const Totals& interval) { return std::min(interval.covered_ns, kSecond); }

}  // namespace stallwatch
