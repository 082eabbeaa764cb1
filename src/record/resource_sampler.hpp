// Samples what the job uses and is allowed as a whole: memory, disk, cores and CPU quota.
#pragma once

#include <optional>

#include "record/job_tree.hpp"
#include "system/cgroup.hpp"

namespace stallwatch {

class ResourceSampler {
 public:
  ResourceSampler(const Proc& proc, const JobTree& tree) : proc_(proc), tree_(tree) {}

  // The figures for the time since the last call.
  JobTotals sample(Nanos now);
  [[nodiscard]] const CgroupLimits& limits() const { return limits_; }

 private:
  void add_limits(JobTotals& totals, int pid, Nanos now);

  const Proc& proc_;
  const JobTree& tree_;
  DiskBytes disk_;
  std::map<int, Nanos> idle_ns_;
  CgroupLimits limits_;
  Nanos limits_due_ = 0;
  std::optional<Throttling> throttling_;
};

}  // namespace stallwatch
