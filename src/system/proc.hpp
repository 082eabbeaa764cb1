// Reads /proc into plain structs. A process can end at any moment, so a value that cannot be read is empty.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace stallwatch {

struct ProcessStat {
  std::string name;
  char state = '?';
  int parent = 0;
  std::int64_t reaped_cpu_ns = 0;  // This is the CPU time of the children that the process has waited for.
  std::int64_t threads = 0;
  std::int64_t start_ticks = 0;  // This distinguishes a process from a later one with the same pid.
  std::int64_t rss_bytes = 0;
  std::int64_t major_faults = 0;
  std::int64_t minor_faults = 0;

  // A zombie whose other threads still run has not ended.
  [[nodiscard]] bool ended() const { return (state == 'Z' || state == 'X') && threads <= 1; }
};

struct ThreadTimes {
  std::int64_t cpu_ns = 0;
  std::optional<std::int64_t> run_queue_ns;
};

struct DiskBytes {
  std::int64_t read = 0;
  std::int64_t written = 0;
};

// Describes the system call that a thread is blocked in.
struct SystemCall {
  bool running = false;
  std::int64_t number = -1;  // This is -1 if the thread is blocked outside a call, as in a page fault.
  std::array<std::uint64_t, 6> arguments{};
};

// Returns the inode in a descriptor's target, such as "socket:[12]" or "pipe:[12]", if the target is of that kind.
std::optional<std::int64_t> inode_in(std::string_view target, std::string_view kind);

class Proc {
 public:
  explicit Proc(std::string root = "") : root_(std::move(root)) {}

  [[nodiscard]] std::optional<ProcessStat> stat(int pid) const;
  [[nodiscard]] std::vector<int> processes() const;
  [[nodiscard]] std::vector<int> threads(int pid) const;
  [[nodiscard]] std::vector<int> children(int pid, int tid) const;
  [[nodiscard]] std::vector<int> descendants(int pid) const;
  [[nodiscard]] std::optional<ThreadTimes> times(int pid, int tid) const;
  [[nodiscard]] std::string thread_name(int pid, int tid) const;
  // Returns the state letter that ps shows, or '?' if the thread has ended.
  [[nodiscard]] char thread_state(int pid, int tid) const;
  // Bit N - 1 is set if the process has a handler for signal N.
  [[nodiscard]] std::uint64_t caught_signals(int pid) const;
  // Returns the target of each open descriptor.
  [[nodiscard]] std::map<int, std::string> descriptors(int pid) const;
  // The result is empty if the descriptors cannot be listed.
  [[nodiscard]] std::optional<std::int64_t> count_descriptors(int pid) const;
  // Returns the soft limit on open descriptors, or nothing if it is unlimited.
  [[nodiscard]] std::optional<std::int64_t> descriptor_limit(int pid) const;
  [[nodiscard]] bool is_open_to_write(int pid, int descriptor) const;
  // Returns the descriptors that an epoll instance watches.
  [[nodiscard]] std::vector<int> watched_descriptors(int pid, int epoll) const;
  [[nodiscard]] std::optional<SystemCall> system_call(int pid, int tid) const;
  // The totals include the children that the process has waited for.
  [[nodiscard]] std::optional<DiskBytes> disk_bytes(int pid) const;
  // Returns each core's idle time since boot, keyed by core number.
  [[nodiscard]] std::map<int, std::int64_t> idle_ns() const;
  // Reads a file of NUL-separated strings: "cmdline" or "environ".
  [[nodiscard]] std::vector<std::string> strings(int pid, const char* file) const;
  [[nodiscard]] std::optional<std::string> variable(int pid, std::string_view name) const;
  // Returns whether the path of any file that the process has mapped contains `name`.
  [[nodiscard]] bool has_loaded(int pid, std::string_view name) const;
  [[nodiscard]] int process_of_thread(int tid) const;
  // Returns the target of a link such as "exe", "fd/3" or "ns/pid".
  [[nodiscard]] std::string link(int pid, const std::string& name) const;

 private:
  [[nodiscard]] std::string path(int pid, const std::string& file) const;
  [[nodiscard]] std::string path(int pid, int tid, const char* file) const;

  std::string root_;
};

}  // namespace stallwatch
