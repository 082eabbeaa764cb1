// Reads the CPU and memory limits that cgroups (v1, v2 or both) put on a process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stallwatch {

struct Throttling {
  std::int64_t periods = 0;
  std::int64_t throttled_periods = 0;
  std::int64_t throttled_ns = 0;
};

struct CgroupLimits {
  std::optional<double> quota_cores;  // This is the tightest quota, which may be set on a parent cgroup.
  std::string quota_folder;           // This is the cgroup that sets the quota.
  std::optional<std::int64_t> memory_bytes;
  std::string memory_folder;      // This is the cgroup that sets the memory limit.
  std::string own_memory_folder;  // This is the process's own cgroup, whether or not it has a limit.
};

CgroupLimits read_cgroup_limits(int pid, const std::string& root = "");

// Returns how many of the cgroup's processes any out-of-memory killer has ended, or nothing if it does not tell.
std::optional<std::int64_t> read_cgroup_oom_kills(const std::string& folder);

// Returns the totals since the cgroup was created.
std::optional<Throttling> read_throttling(const std::string& quota_folder);

}  // namespace stallwatch
