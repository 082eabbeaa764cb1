// Follows the memory of the job's processes, the room that is left, and signs that it is short.
//
// RSS is cheap, but counts a page once for each process that shares it. PSS is right, but slow. So a survey of PSS,
// made when memory is on the move, tells how much of each process's RSS is shared, and RSS carries that on until the
// next.
#pragma once

#include <map>
#include <optional>

#include "record/background_task.hpp"
#include "record/job_tree.hpp"
#include "system/cgroup.hpp"
#include "system/memory.hpp"

namespace stallwatch {

class MemorySampler {
 public:
  MemorySampler(const JobTree& tree, Journal& journal) : tree_(tree), journal_(journal) {}

  // Between samples, so that they do not fall in step with a sawtooth.
  void glance();
  // Call while the processes that have just ended are still in the tree.
  void sample(Nanos now, const CgroupLimits& limits, bool is_last);

 private:
  // What is counted to other processes too.
  struct Shared {
    std::int64_t rss = 0;
    std::int64_t unreclaimable = 0;
  };
  struct Process {
    ProcessMemory memory;
    Shared shared;
    std::int64_t rss_when_read = -1;
    std::int64_t major_faults = 0;
    std::int64_t minor_faults = 0;
    bool is_guessed = false;

    [[nodiscard]] std::int64_t held() const {
      return std::max<std::int64_t>(memory.unreclaimable - shared.unreclaimable, 0);
    }
  };
  using Survey = std::map<int, Shared>;

  MemoryPressure follow_processes();
  [[nodiscard]] MemoryTotals with_glances(MemoryTotals row) const;
  void add_strain(MemoryPressure pressure, const CgroupLimits& limits);
  void survey(Nanos now);
  [[nodiscard]] std::int64_t held() const;
  [[nodiscard]] bool has_a_guess() const;
  [[nodiscard]] std::vector<MemoryTotals> by_stage() const;
  void publish(Nanos now, Bytes room, bool is_last);

  const JobTree& tree_;
  Journal& journal_;
  std::map<int, Process> processes_;
  int glanced_pid_ = 0;                                           // the process whose RSS last moved most
  std::optional<std::pair<std::int64_t, std::int64_t>> glanced_;  // its least and most since the last sample
  int next_glanced_pid_ = 0;
  BackgroundTask<Survey> survey_;
  Nanos surveyed_at_ = 0;
  std::int64_t most_surveyed_ = -1;
  std::int64_t maybe_copied_ = 0;  // faulted in since the last survey, by processes that share pages
  int fruitless_surveys_ = 0;      // in a row
  bool has_surveyed_ = false;
  bool is_stale_ = false;  // a process that shared pages has ended since
  Totals unpublished_;
  Nanos published_at_ = 0;
  std::int64_t most_published_ = 0;
  std::optional<Nanos> stall_ns_;
  std::string stall_folder_;
  std::optional<std::int64_t> oom_kills_ = read_oom_kills();
  Nanos oom_kills_read_at_ = 0;
  std::string own_cgroup_;
  std::optional<std::int64_t> own_oom_kills_;  // This is that cgroup's count when the job was first seen in it.
};

}  // namespace stallwatch
