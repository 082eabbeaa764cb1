// Records Python stacks: weighted samples of threads at work, and now and then where every thread stands.
#pragma once

#include <set>

#include "record/job_tree.hpp"

namespace stallwatch {

class StackSampler {
 public:
  StackSampler(JobTree& tree, Journal& journal) : tree_(tree), journal_(journal) {}

  void sample(WatchedProcess& process, const WatchedThread& thread, Nanos now, Nanos weight);
  // Looks at the next few threads in turn, waiting or not, and records which have ended.
  void survey(Nanos now);

 private:
  void count_sample(bool is_cut, Nanos now);

  JobTree& tree_;
  Journal& journal_;
  std::set<ThreadId> on_record_;
  ThreadId surveyed_up_to_;
  std::size_t samples_ = 0;
  std::size_t cut_samples_ = 0;
};

}  // namespace stallwatch
