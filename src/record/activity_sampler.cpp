#include "record/activity_sampler.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "system/machine.hpp"

namespace stallwatch {
namespace {

// This mirrors the start of CPython's _gil_runtime_state. The hooks verify the layout before they report its address.
struct Gil {
  std::uint64_t interval = 0;
  std::uint64_t holder = 0;
  std::int32_t locked = 0;
};
constexpr std::uint64_t kGilBytes = 256;  // This covers the GIL's mutexes and condition variables.
constexpr int kFailedReadsToReport = 20;

bool takes_a_descriptor(std::int64_t number) {
  constexpr std::array kCalls{SYS_read,     SYS_write,  SYS_readv,   SYS_writev,   SYS_pread64,
                              SYS_pwrite64, SYS_preadv, SYS_pwritev, SYS_sendfile, SYS_splice};
  return std::ranges::contains(kCalls, number);
}

// An event loop waits in epoll, whereas a blocking socket waits in poll or select.
bool is_epoll(std::int64_t number) {
#ifdef SYS_epoll_wait
  if (number == SYS_epoll_wait) return true;
#endif
  return number == SYS_epoll_pwait;
}

bool holds_gil(const WatchedProcess& process, const WatchedThread& thread) {
  Gil gil;
  return process.gil_address != 0 &&
         read_process_memory(process.pid, process.gil_address, std::as_writable_bytes(std::span(&gil, 1))) &&
         gil.locked == 1 && gil.holder == thread.python_state;
}

}  // namespace

Activity classify_system_call(std::int64_t number, std::string_view file) {
  if (takes_a_descriptor(number)) {
    if (file.starts_with("socket:")) return Activity::network;
    if (file.starts_with("pipe:") || file.starts_with("/dev/pts") || file.starts_with("/dev/tty"))
      return Activity::pipe;
    return file.starts_with('/') ? Activity::disk : Activity::other;
  }
  switch (number) {
    case SYS_futex: return Activity::thread;
    case SYS_nanosleep:
    case SYS_clock_nanosleep: return Activity::sleep;
    case SYS_wait4:
    case SYS_waitid: return Activity::child;
    case -1:  // The kernel reports -1 during a page fault.
    case SYS_openat:
    case SYS_close:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_getdents64: return Activity::disk;
#ifdef SYS_poll
    case SYS_poll:
    case SYS_select:
    case SYS_epoll_wait:
#endif
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_epoll_pwait:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_connect:
    case SYS_accept:
    case SYS_accept4: return Activity::network;
    default: return Activity::other;
  }
}

std::optional<Activity> ActivitySampler::read_activity(const WatchedProcess& process, const WatchedThread& thread) {
  const int tid = thread.label.id.tid;
  const auto call = proc_.system_call(process.pid, tid);
  if (!call) {
    // The read also fails for a thread that is exiting, so only repeated failures are reported.
    if (++failed_reads_ >= kFailedReadsToReport) {
      journal_.note(now_, NoteKind::unseen,
                    "what threads wait for, including the GIL: permission denied (see stallwatch doctor)");
    }
    return std::nullopt;
  }
  failed_reads_ = 0;
  if (call->running) return holds_gil(process, thread) ? Activity::python : Activity::native;
  if (call->number == SYS_futex && process.gil_address != 0 && call->arguments[0] - process.gil_address < kGilBytes)
    return Activity::gil;
  if (thread.serves && is_epoll(call->number)) return Activity::requests;
  // Python 3.10 and many C programs sleep by calling select with no descriptors.
  if (classify_system_call(call->number, "") == Activity::network && call->arguments[0] == 0) return Activity::sleep;
  const bool has_file = takes_a_descriptor(call->number);
  return classify_system_call(call->number,
                              has_file ? proc_.link(process.pid, "fd/" + std::to_string(call->arguments[0])) : "");
}

void ActivitySampler::regroup() {
  const std::size_t threads = tree_.count_threads();
  if (std::exchange(threads_grouped_, threads) == threads) return;
  for (Group& group : groups_) group.candidates.clear();
  for (WatchedProcess& process : tree_.processes | std::views::values) {
    for (auto& [tid, thread] : process.threads) {
      if (tid > 0 && !thread.ended)
        groups_[thread.active ? 1 : 0].candidates.push_back({.process = &process, .thread = &thread});
    }
  }
}

void ActivitySampler::sample_group(Group& group, Nanos elapsed) {
  constexpr std::size_t kMostConsidered = 32;
  std::vector<Candidate> working;
  std::size_t considered = 0;
  for (; considered < std::min(group.candidates.size(), kMostConsidered) && working.size() < group.samples_per_pass;
       ++considered) {
    const Candidate& candidate = group.candidates[group.next++ % group.candidates.size()];
    if (journal_.summarizer.is_working(candidate.thread->label.id)) working.push_back(candidate);
  }
  for (const auto [process, thread] : working) {
    const auto activity = read_activity(*process, *thread);
    if (!activity) continue;
    const std::size_t stands_for =
        static_cast<std::size_t>(elapsed / kMicrosecond) * group.candidates.size() / considered;
    if (activity != Activity::requests)
      stacks.sample(*process, *thread, now_, static_cast<Nanos>(stands_for) * kMicrosecond);
    tree_.record(*thread, {.time = now_,
                           .kind = Kind::seen,
                           .subject = static_cast<std::uint32_t>(*activity),
                           .arg = static_cast<std::uint32_t>(std::min<std::size_t>(stands_for, UINT32_MAX))});
  }
}

void ActivitySampler::sample(Nanos now) {
  constexpr std::size_t kManyThreads = 64;
  now_ = now;
  regroup();
  for (Group& group : groups_) {
    // Among many quiet threads, each says little about its stage, so the group is sampled less often.
    const bool is_large_quiet_group = &group == &groups_.front() && group.candidates.size() > kManyThreads;
    if (!is_large_quiet_group || now - group.sampled_at >= kSecond / 2)
      sample_group(group, now - std::exchange(group.sampled_at, now));
  }
}

}  // namespace stallwatch
