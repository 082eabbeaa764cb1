#include "system/machine.hpp"

#include <sys/uio.h>
#include <sys/utsname.h>

#include <ctime>
#include <vector>

#include "base/child.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "system/files.hpp"

namespace stallwatch {

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

std::optional<std::string> git_commit() {
  try {
    const auto git = run_program({"git", "rev-parse", "--verify", "--quiet", "HEAD"}, "", 5);
    return git.status == 0 ? std::optional(std::string(trim(git.output))) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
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
