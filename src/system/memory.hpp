// What the kernel says about the memory of a process, a cgroup and the machine. What cannot be read is empty.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stallwatch {

using Bytes = std::optional<std::int64_t>;

struct ProcessMemory {
  std::int64_t rss = 0;
  std::int64_t highest_rss = 0;
  std::int64_t unreclaimable = 0;  // anonymous, shared and swapped pages: all but those of files
  std::int64_t swapped = 0;
};

// As ProcessMemory, with each page divided among the processes that share it.
struct ProportionalMemory {
  std::int64_t pss = 0;
  std::int64_t unreclaimable = 0;
};

struct SharedMemory {
  std::int64_t used = 0;
  std::int64_t free = 0;
};

std::optional<ProcessMemory> read_process_memory_use(int pid, const std::string& root = "");
// Quick.
Bytes read_anonymous_memory(int pid, const std::string& root = "");
// Slow: about 10 ms for each gigabyte.
std::optional<ProportionalMemory> read_proportional_memory(int pid, const std::string& root = "");

// Without the file cache, which gives way.
Bytes read_cgroup_memory_use(const std::string& folder);
Bytes read_available_memory(const std::string& root = "");
std::optional<SharedMemory> read_shared_memory(const std::string& root = "");

// Since boot, on the whole machine.
std::optional<std::int64_t> read_oom_kills(const std::string& root = "");
// The time in which some task waited for memory: the cgroup's if it tells, else the machine's.
std::optional<std::int64_t> read_memory_stall_ns(const std::string& cgroup_folder, const std::string& root = "");

}  // namespace stallwatch
