// Samples the whole job's resource use and limits: memory, disk, file descriptors, cores and CPU quota.
#pragma once

#include <sched.h>

#include <optional>

#include "record/job_tree.hpp"
#include "system/cgroup.hpp"

namespace stallwatch {

class ResourceSampler {
 public:
  ResourceSampler(const Proc& proc, const JobTree& tree, Summarizer& summarizer)
      : proc_(proc), tree_(tree), summarizer_(summarizer) {}

  // Records this process's current CPU affinity as the cores that the job was given.
  void take_initial_cores(int pid);
  // Returns the totals since the last call, and reports each stage's allowed cores to the summarizer.
  JobTotals sample(Nanos now);
  [[nodiscard]] const CgroupLimits& limits() const { return limits_; }

 private:
  void add_limits(JobTotals& totals, int pid, Nanos now);
  void add_open_files(JobTotals& totals, Nanos now);
  cpu_set_t read_affinities();

  const Proc& proc_;
  const JobTree& tree_;
  Summarizer& summarizer_;
  std::optional<std::int64_t> initial_cores_;
  Nanos open_files_due_ = 0;
  DiskBytes disk_;
  std::map<int, Nanos> idle_ns_;
  CgroupLimits limits_;
  Nanos limits_due_ = 0;
  std::optional<Throttling> throttling_;
};

}  // namespace stallwatch
