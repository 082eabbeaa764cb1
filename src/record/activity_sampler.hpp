// Samples what a few working threads are doing (running, waiting for the GIL, blocked in a system call) by reading
// /proc. It never stops a thread.
#pragma once

#include <array>
#include <vector>

#include "record/stack_sampler.hpp"

namespace stallwatch {

// Classifies a blocked system call. If its first argument is a file descriptor, `file` is that descriptor's target.
Activity classify_system_call(std::int64_t number, std::string_view file);

class ActivitySampler {
 public:
  ActivitySampler(const Proc& proc, JobTree& tree, Journal& journal)
      : stacks(tree, journal), proc_(proc), tree_(tree), journal_(journal) {}

  void sample(Nanos now);
  // Call after threads have been removed from the tree.
  void forget_threads() { threads_grouped_.reset(); }

  StackSampler stacks;

 private:
  struct Candidate {
    WatchedProcess* process;
    WatchedThread* thread;
  };
  // The threads of a group are sampled round-robin. Active and quiet threads are separate groups, so that a hundred
  // quiet threads do not crowd out a busy one.
  struct Group {
    std::size_t samples_per_pass;
    std::vector<Candidate> candidates;
    std::size_t next = 0;
    Nanos sampled_at = 0;
  };

  void regroup();
  void sample_group(Group& group, Nanos elapsed);
  std::optional<Activity> read_activity(const WatchedProcess& process, const WatchedThread& thread);

  const Proc& proc_;
  JobTree& tree_;
  Journal& journal_;
  Nanos now_ = 0;
  std::optional<std::size_t> threads_grouped_;
  int failed_reads_ = 0;  // This counts consecutive failures to read a thread's system call.
  // The first group holds the quiet threads, and the second holds the active ones.
  std::array<Group, 2> groups_{Group{.samples_per_pass = 1}, Group{.samples_per_pass = 4}};
};

}  // namespace stallwatch
