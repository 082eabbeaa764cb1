// Tracks the memory of the job's processes, the memory still available, and memory pressure.
//
// RSS is cheap to read, but counts a shared page once per process. PSS is accurate, but slow. A PSS scan therefore runs
// only when memory use changes. It measures how much of each process's RSS is shared, and that amount is subtracted
// from RSS until the next scan.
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

  // Reads one process's RSS between samples, so that samples in phase with a sawtooth do not miss its peaks.
  void poll_rss();
  // Call this while the processes that have just ended are still in the tree.
  void sample(Nanos now, const CgroupLimits& limits, bool is_last);

 private:
  // This is the part of a process's memory that is also counted for other processes.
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
  using PssScan = std::map<int, Shared>;

  MemoryPressure follow_processes();
  [[nodiscard]] MemoryTotals with_polled_range(MemoryTotals row) const;
  void add_pressure(MemoryPressure pressure, const CgroupLimits& limits);
  void scan_pss(Nanos now);
  [[nodiscard]] std::int64_t held() const;
  [[nodiscard]] bool has_a_guess() const;
  [[nodiscard]] std::vector<MemoryTotals> by_stage() const;
  void publish(Nanos now, Bytes available_bytes, bool is_last);

  const JobTree& tree_;
  Journal& journal_;
  std::map<int, Process> processes_;
  int polled_pid_ = 0;  // This is the process whose RSS changed most at the last sample.
  // These are that process's lowest and highest RSS since the last sample.
  std::optional<std::pair<std::int64_t, std::int64_t>> polled_range_;
  int next_polled_pid_ = 0;
  BackgroundTask<PssScan> scan_;
  Nanos scanned_at_ = 0;
  std::int64_t most_scanned_ = -1;
  // This counts the bytes that processes with shared pages have faulted in since the last scan.
  std::int64_t maybe_copied_ = 0;
  int scans_without_growth_ = 0;  // This counts consecutive scans that found no growth.
  bool has_scanned_ = false;
  bool is_stale_ = false;  // This is set when a process with shared pages has ended since the last scan.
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
