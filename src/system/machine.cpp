#include "system/machine.hpp"

#include <sys/uio.h>
#include <sys/utsname.h>

#include <array>
#include <cstdio>
#include <ctime>
#include <vector>

#include "system/files.hpp"

namespace stallwatch {

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

std::optional<std::string> git_commit() {
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed
  std::FILE* git = popen("exec git rev-parse --verify --quiet HEAD </dev/null 2>/dev/null", "re");
  if (git == nullptr) return std::nullopt;
  std::array<char, 80> line{};
  const std::string commit = std::fgets(line.data(), line.size(), git) != nullptr ? line.data() : "";
  pclose(git);
  return commit.size() > 40 ? std::optional(commit.substr(0, commit.size() - 1)) : std::nullopt;
}

bool kernel_trusts_cycle_counter(const std::string& root) {
  return read_file(root + "/sys/devices/system/clocksource/clocksource0/current_clocksource") == "tsc\n";
}

std::optional<std::int64_t> process_cpu_ns(int pid) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) return std::nullopt;
  return (used.tv_sec * 1'000'000'000) + used.tv_nsec;
}

std::optional<cpu_set_t> allowed_cores(int pid) {
  cpu_set_t cores;
  if (sched_getaffinity(pid, sizeof cores, &cores) != 0) return std::nullopt;
  return cores;
}

bool read_process_memory(int pid, std::uint64_t address, std::span<std::byte> into) {
  return gather_process_memory(pid, {&address, 1}, into);
}

bool gather_process_memory(int pid, std::span<const std::uint64_t> addresses, std::span<std::byte> into) {
  const iovec local{.iov_base = into.data(), .iov_len = into.size()};
  std::vector<iovec> remote;
  remote.reserve(addresses.size());
  for (const auto address : addresses) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
    remote.push_back({reinterpret_cast<void*>(address), into.size() / addresses.size()});
  }
  return process_vm_readv(pid, &local, 1, remote.data(), remote.size(), 0) == std::ssize(into);
}

}  // namespace stallwatch
