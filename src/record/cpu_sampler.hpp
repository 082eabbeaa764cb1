// Follows the process tree and records each thread's CPU time and run-queue wait.
//
// Quiet threads are not read on every pass. They are read when the process's CPU clock, which is cheap to read, shows
// more time than the active threads account for.
#pragma once

#include "record/job_tree.hpp"

namespace stallwatch {

class CpuSampler {
 public:
  CpuSampler(const Proc& proc, JobTree& tree, Journal& journal) : proc_(proc), tree_(tree), journal_(journal) {}

  // Excludes the CPU time that a process and its descendants used before the recording began.
  void exclude_earlier_cpu_time(int pid);
  // Marks the processes that have ended as gone. With `is_last`, it reads every thread.
  void sample(Nanos now, bool is_last);

 private:
  void check_hooks(WatchedProcess& process, bool is_final);
  void sample_process(WatchedProcess& process, bool is_last);
  void sample_threads(WatchedProcess& process, bool read_all);
  void sample_thread(WatchedProcess& process, WatchedThread& thread);
  void find_children(WatchedProcess& process, const WatchedThread& thread);
  void record_cpu(WatchedProcess& process, WatchedThread& thread, Nanos total_ns);
  void record_short_lived(WatchedProcess& process, int placeholder_tid, Nanos unexplained_ns);

  const Proc& proc_;
  JobTree& tree_;
  Journal& journal_;
  Nanos now_ = 0;
  Nanos previous_ = 0;
  std::vector<int> to_visit_;
};

}  // namespace stallwatch
