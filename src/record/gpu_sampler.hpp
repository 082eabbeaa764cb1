// Samples the memory, utilization, power and clocks of the job's GPUs through NVML. Driver calls run in a background
// task, so a slow driver does not delay the recorder.
#pragma once

#include <memory>
#include <set>

#include "record/background_task.hpp"
#include "record/job_tree.hpp"
#include "system/nvml.hpp"

namespace stallwatch {

class GpuSampler {
 public:
  GpuSampler(const Proc& proc, const JobTree& tree, Journal& journal);

  void sample(Nanos now, bool is_last);

 private:
  // This is what one reading of a GPU leaves for the next.
  struct History {
    GpuCounters counters;
    Nanos counted_at = 0;
    std::optional<std::int64_t> energy_mj;
    bool hides_processes = false;
  };
  struct Reading {
    Gpu gpu;
    GpuMemory memory;
    GpuLoad load;
    GpuActivity activity;
    Nanos activity_ns = 0;
    std::optional<std::int64_t> used_mj;
    History history;
  };
  struct Round {
    std::shared_ptr<const Nvml> nvml;
    std::vector<Reading> readings;
  };

  static Reading read(const Nvml& nvml, const Gpu& gpu, const History& before);
  void start_query(Nanos now);
  void record(const Round& round, Nanos now);
  [[nodiscard]] bool may_be_ours(const Reading& reading) const;
  bool has_loaded_cuda(Nanos now);
  void add_row(const Reading& reading, GpuTotals row, const std::vector<int>& pids, Nanos now);

  const Proc& proc_;
  const JobTree& tree_;
  Journal& journal_;
  bool has_failed_;
  std::shared_ptr<const Nvml> nvml_;
  std::vector<Gpu> visible_;
  std::set<std::string> were_unused_;
  std::map<std::string, History> histories_;
  BackgroundTask<Round> query_;
  Nanos queried_at_ = 0;
  Nanos recorded_at_ = 0;
  Nanos cuda_checked_at_ = 0;
  bool has_found_own_pid_ = false;
  bool has_cuda_ = false;
};

}  // namespace stallwatch
