// Reads the memory use of a process, a cgroup or the machine. A value that cannot be read is empty.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stallwatch {

using Bytes = std::optional<std::int64_t>;

struct ProcessMemory {
  std::int64_t rss = 0;
  std::int64_t highest_rss = 0;
  std::int64_t unreclaimable = 0;  // This counts anonymous, shared and swapped pages, but not file-backed ones.
  std::int64_t swapped = 0;
};

// Counts memory with each shared page divided among the processes that map it.
struct ProportionalMemory {
  std::int64_t pss = 0;
  std::int64_t unreclaimable = 0;
};

struct SharedMemory {
  std::int64_t used = 0;
  std::int64_t free = 0;
};

std::optional<ProcessMemory> read_process_memory_use(int pid, const std::string& root = "");
// This is cheap enough to poll.
Bytes read_anonymous_memory(int pid, const std::string& root = "");
// This is slow: it takes about 10 ms per gigabyte.
std::optional<ProportionalMemory> read_proportional_memory(int pid, const std::string& root = "");

// Excludes the page cache, which the kernel can reclaim.
Bytes read_cgroup_memory_use(const std::string& folder);
Bytes read_available_memory(const std::string& root = "");
std::optional<SharedMemory> read_shared_memory(const std::string& root = "");

// Returns the number of OOM kills on the whole machine since boot.
std::optional<std::int64_t> read_oom_kills(const std::string& root = "");
// Returns the time that any task stalled on memory (PSI), for the cgroup if available and otherwise for the machine.
std::optional<std::int64_t> read_memory_stall_ns(const std::string& cgroup_folder, const std::string& root = "");

}  // namespace stallwatch
