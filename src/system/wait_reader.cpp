#include "system/wait_reader.hpp"

#include <poll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <format>
#include <ranges>
#include <span>

#include "system/machine.hpp"

namespace stallwatch {
namespace {

using WaitKind = ThreadWait::Kind;

std::optional<std::vector<int>> polled_descriptors(int pid, const SystemCall& call) {
  constexpr std::uint64_t kMostPolled = 1 << 16;
  std::vector<pollfd> entries(std::min(call.arguments[1], kMostPolled));
  if (!entries.empty() && !read_process_memory(pid, call.arguments[0], std::as_writable_bytes(std::span(entries))))
    return std::nullopt;
  return entries | std::views::transform(&pollfd::fd) | std::views::filter([](int each) { return each >= 0; }) |
         std::ranges::to<std::vector>();
}

std::optional<std::vector<int>> selected_descriptors(int pid, const SystemCall& call) {
  std::vector<int> descriptors;
  const int count = std::clamp(static_cast<int>(call.arguments[0]), 0, FD_SETSIZE);
  for (const std::uint64_t address : std::span(call.arguments).subspan(1, 3)) {
    fd_set set{};
    if (address == 0 || count == 0) continue;
    if (!read_process_memory(pid, address, std::as_writable_bytes(std::span(&set, 1)).first((count + 7) / 8)))
      return std::nullopt;
    for (int each = 0; each < count; ++each) {
      if (FD_ISSET(each, &set)) descriptors.push_back(each);
    }
  }
  return descriptors;
}

// multiprocessing's fork server listens only to its own job, and passes on the ends of its children. Those inherit its
// command line.
bool is_fork_server(const Proc& proc, int pid) {
  const auto runs_its_code = [&](int process) {
    return std::ranges::any_of(proc.strings(process, "cmdline"), [](const std::string& word) {
      return word.contains("from multiprocessing.forkserver import main");
    });
  };
  return runs_its_code(pid) && !runs_its_code(proc.stat(pid).value_or(ProcessStat{}).parent);
}

}  // namespace

WaitReader::WaitReader(const Proc& proc, const std::vector<int>& job) : proc_(proc) {
  for (const int pid : job) {
    for (const auto& [descriptor, target] : descriptors_[pid] = proc.descriptors(pid)) {
      if (!target.starts_with('/')) holders_.emplace(target, std::pair(pid, descriptor));
    }
  }
}

std::optional<SocketInfo> WaitReader::socket_at(std::int64_t inode) {
  if (!sockets_) sockets_.emplace(read_tcp_sockets()).merge(read_unix_sockets());
  const auto found = sockets_->find(inode);
  return found != sockets_->end() ? std::optional(found->second) : std::nullopt;
}

ThreadWait WaitReader::on_other_end(int pid, const std::string& target, std::optional<bool> must_write) const {
  ThreadWait wait{.kind = WaitKind::outside};
  const auto [first, last] = holders_.equal_range(target);
  for (const auto& [holder, descriptor] : std::ranges::subrange(first, last) | std::views::values) {
    if (must_write && proc_.is_open_to_write(holder, descriptor) != *must_write) continue;
    if (holder != pid) wait.peers.push_back(holder);
    wait.kind = wait.peers.empty() ? WaitKind::thread : WaitKind::process;
  }
  return wait;
}

ThreadWait WaitReader::on_descriptor(int pid, int descriptor) {
  const std::string& target = descriptors_[pid][descriptor];
  if (inode_in(target, "pipe")) return on_other_end(pid, target, !proc_.is_open_to_write(pid, descriptor));
  if (const auto inode = inode_in(target, "socket")) {
    const SocketInfo socket = socket_at(*inode).value_or(SocketInfo{});
    if (socket.listens)
      return is_fork_server(proc_, pid) ? on_children(pid, 0) : ThreadWait{.kind = WaitKind::requests};
    return on_other_end(pid, std::format("socket:[{}]", socket.peer), std::nullopt);
  }
  if (target == "anon_inode:[eventfd]") return {.kind = WaitKind::thread};
  const bool is_a_gpu = target.starts_with("/dev/nvidia") || target.starts_with("/dev/dri") || target == "/dev/kfd";
  return {.kind = is_a_gpu ? WaitKind::device : WaitKind::outside};
}

ThreadWait WaitReader::on_descriptors(int pid, const std::vector<int>& descriptors, bool is_timed) {
  ThreadWait wait{.kind = is_timed ? WaitKind::sleep : WaitKind::thread, .is_timed = is_timed};
  for (const int descriptor : descriptors) {
    const ThreadWait one = on_descriptor(pid, descriptor);
    wait.kind = std::max(wait.kind, one.kind);
    std::ranges::copy(one.peers, std::back_inserter(wait.peers));
  }
  // An event loop always watches its own wakeup descriptor, so waiting only on that with a timeout is a sleep.
  if (is_timed && wait.kind == WaitKind::thread) wait.kind = WaitKind::sleep;
  return wait;
}

// If `child` is not positive, any child can end the wait.
ThreadWait WaitReader::on_children(int pid, int child) const {
  ThreadWait wait{.kind = WaitKind::process};
  for (const int other : descriptors_ | std::views::keys) {
    if (child > 0 ? other == child : proc_.stat(other).value_or(ProcessStat{}).parent == pid)
      wait.peers.push_back(other);
  }
  return wait.peers.empty() ? ThreadWait{.kind = WaitKind::outside} : wait;
}

ThreadWait WaitReader::wait_of(int pid, int tid) {
  switch (proc_.thread_state(pid, tid)) {
    case 'R': return {.kind = WaitKind::running};
    case 'D': return {.kind = WaitKind::storage};
    case 'T':
    case 't': return {.kind = WaitKind::stopped};
    default: break;
  }
  const auto call = proc_.system_call(pid, tid);
  if (!call) return {};
  if (call->running) return {.kind = WaitKind::running};
  const auto number = [&](std::size_t place) { return static_cast<int>(call->arguments[place]); };
  const auto points = [&](std::size_t place) { return call->arguments[place] != 0; };
  const auto on = [&](const std::optional<std::vector<int>>& descriptors, bool is_timed) {
    return descriptors ? on_descriptors(pid, *descriptors, is_timed) : ThreadWait{};
  };
  switch (call->number) {
    case SYS_futex: return {.kind = WaitKind::thread, .is_timed = points(3)};
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall: return {.kind = WaitKind::sleep, .is_timed = true};
    case SYS_wait4: return on_children(pid, number(0));
    case SYS_waitid: return on_children(pid, number(0) == P_PID ? number(1) : 0);
    case SYS_accept:
    case SYS_accept4: return {.kind = WaitKind::requests};
    case SYS_ioctl:
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg: return on_descriptor(pid, number(0));
    case SYS_ppoll: return on(polled_descriptors(pid, *call), points(2));
    case SYS_pselect6: return on(selected_descriptors(pid, *call), points(4));
#ifdef SYS_poll
    case SYS_pause: return {.kind = WaitKind::thread};
    case SYS_poll: return on(polled_descriptors(pid, *call), number(2) >= 0);
    case SYS_select: return on(selected_descriptors(pid, *call), points(4));
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait: return on(proc_.watched_descriptors(pid, number(0)), number(3) >= 0);
    default: return {.kind = WaitKind::outside};
  }
}

}  // namespace stallwatch
