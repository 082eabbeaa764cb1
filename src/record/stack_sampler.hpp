// Records Python stacks: time-weighted samples of working threads, and periodic snapshots of all threads.
#pragma once

#include <set>

#include "record/job_tree.hpp"

namespace stallwatch {

class StackSampler {
 public:
  StackSampler(JobTree& tree, Journal& journal) : tree_(tree), journal_(journal) {}

  void sample(WatchedProcess& process, const WatchedThread& thread, Nanos now, Nanos weight);
  // Snapshots the next few threads in round-robin order, including waiting ones, and records which threads have ended.
  void snapshot_next_threads(Nanos now);

 private:
  void count_sample(bool is_cut, Nanos now);

  JobTree& tree_;
  Journal& journal_;
  std::set<ThreadId> on_record_;
  ThreadId last_snapshot_thread_;
  std::size_t samples_ = 0;
  std::size_t cut_samples_ = 0;
};

}  // namespace stallwatch
