// Queries this machine and its live processes for what /proc/PID does not provide.
#pragma once

#include <sched.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace stallwatch {

std::string host_name();

// Returns the HEAD commit of the repository that contains the current folder.
std::optional<std::string> git_commit();

// The kernel uses the cycle counter as its clock only if the counter is steady and in sync across cores.
bool kernel_trusts_cycle_counter(const std::string& root = "");

// Returns the CPU time of all of a process's threads, including those that have ended.
std::optional<std::int64_t> process_cpu_ns(int pid);

std::optional<cpu_set_t> allowed_cores(int pid);

bool read_process_memory(int pid, std::uint64_t address, std::span<std::byte> into);
// Fills equal parts of `into` from each address, in one system call.
bool gather_process_memory(int pid, std::span<const std::uint64_t> addresses, std::span<std::byte> into);

}  // namespace stallwatch
