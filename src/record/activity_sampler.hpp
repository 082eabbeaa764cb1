// Looks, from outside and without stopping them, at what a few working threads are doing.
#pragma once

#include <array>
#include <vector>

#include "record/stack_sampler.hpp"

namespace stallwatch {

// `file` is what the call's first argument refers to, if that is a descriptor.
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
  // Taken in turns, so that a hundred quiet threads do not crowd out one busy one.
  struct Group {
    std::size_t looks_per_pass;
    std::vector<Candidate> candidates;
    std::size_t next = 0;
    Nanos sampled_at = 0;
  };

  void regroup();
  void sample_group(Group& group, Nanos elapsed);
  std::optional<Activity> look_at(const WatchedProcess& process, const WatchedThread& thread);

  const Proc& proc_;
  JobTree& tree_;
  Journal& journal_;
  Nanos now_ = 0;
  std::optional<std::size_t> threads_grouped_;
  int refusals_ = 0;                                                                     // in a row
  std::array<Group, 2> groups_{Group{.looks_per_pass = 1}, Group{.looks_per_pass = 4}};  // quiet, active
};

}  // namespace stallwatch
