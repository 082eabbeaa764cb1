// Follows the process tree and records each thread's CPU time and run-queue wait.
//
// A quiet thread is not read on every pass. Its process's CPU clock, which is cheap, tells when the
// threads that were read do not explain all the time, and only then are the others read too.
#pragma once

#include "record/job_tree.hpp"

namespace stallwatch {

class CpuSampler {
 public:
  CpuSampler(const Proc& proc, JobTree& tree, Journal& journal) : proc_(proc), tree_(tree), journal_(journal) {}

  // For a process that ran before the record began: the CPU time that it and its children have used is not counted.
  void leave_out_the_past(int pid);
  // Marks the processes that have ended as gone. The last pass reads every thread.
  void sample(Nanos now, bool is_last);

 private:
  void sample_process(WatchedProcess& process, bool is_last);
  void sample_threads(WatchedProcess& process, bool read_all);
  void sample_thread(WatchedProcess& process, WatchedThread& thread);
  void find_children(WatchedProcess& process, const WatchedThread& thread);
  void record_cpu(WatchedProcess& process, WatchedThread& thread, Nanos total_ns);
  void record_brief(WatchedProcess& process, int stand_in, Nanos unexplained_ns);

  const Proc& proc_;
  JobTree& tree_;
  Journal& journal_;
  Nanos now_ = 0;
  Nanos previous_ = 0;
  std::vector<int> to_visit_;
};

}  // namespace stallwatch
