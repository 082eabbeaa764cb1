// Facts about this machine and its live processes that are not in a process's /proc folder.
#pragma once

#include <sched.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace stallwatch {

std::string host_name();

// Of the repository that the current folder is in.
std::optional<std::string> git_commit();

// The kernel keeps time by the cycle counter only where it is steady and the same on every core.
bool kernel_trusts_cycle_counter(const std::string& root = "");

// Of all its threads, the ended ones too.
std::optional<std::int64_t> process_cpu_ns(int pid);

std::optional<cpu_set_t> allowed_cores(int pid);

bool read_process_memory(int pid, std::uint64_t address, std::span<std::byte> into);
// An equal part of `into` from each address, in one call.
bool gather_process_memory(int pid, std::span<const std::uint64_t> addresses, std::span<std::byte> into);

}  // namespace stallwatch
