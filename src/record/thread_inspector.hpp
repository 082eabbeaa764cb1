// Inspects every thread of a job that has stopped making progress, from outside and without pausing it.
#pragma once

#include <map>

#include "analysis/guard/stall.hpp"
#include "record/job_tree.hpp"
#include "timeline/progress_meter.hpp"

namespace stallwatch {

class ThreadInspector {
 public:
  ThreadInspector(JobTree& tree, const Names& names) : tree_(tree), names_(names) {}

  // Thread activity counts from `since`. Returns an empty list for a job that has no hooks at all.
  std::vector<ThreadView> inspect(const ProgressMeter& progress, Nanos now, Nanos since);

 private:
  struct CoreUse {
    ThreadTimes times;
    Nanos read_at = 0;
    std::optional<Nanos> ran_at;
    bool computes = false;
  };

  CoreUse read_core_use(ThreadId id, Nanos now, const ProgressMeter& progress) const;
  void describe_work(ThreadView& view, const ThreadProgress& thread, const ProgressMeter& progress) const;
  [[nodiscard]] bool loads_batches(const ThreadProgress& thread) const;

  Proc proc_;
  JobTree& tree_;
  const Names& names_;
  std::map<ThreadId, CoreUse> core_use_;  // The readings of the last inspection.
};

}  // namespace stallwatch
