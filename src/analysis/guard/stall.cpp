#include "analysis/guard/stall.hpp"

#include <algorithm>
#include <ranges>
#include <set>

namespace stallwatch {
namespace {

using Waits = ThreadWait::Kind;
using Threads = std::vector<ThreadView>;

bool waits_within_job(const ThreadView& thread) {
  return thread.wait.kind == Waits::thread || thread.wait.kind == Waits::process;
}

bool waits_at_a_queue(const ThreadView& thread) {
  return thread.reason == WaitReason::get || thread.reason == WaitReason::put;
}

bool awaits_a_result(const ThreadView& thread) {
  return thread.reason == WaitReason::future || thread.reason == WaitReason::join;
}

// A loop that is blocked on a lock is not waiting for its next piece of work.
bool may_be_idle(const ThreadView& thread) {
  return thread.loop && thread.loop->is_open_ended && thread.reason != WaitReason::lock;
}

// The job cannot finish until a primary thread does, whatever the other threads do.
bool is_primary(const ThreadView& thread) {
  return thread.has_hooks && (thread.kind == ThreadKind::main || thread.trains);
}

// Such a thread runs or sleeps outside any loop or task, so nothing says how long it should take.
bool is_outside_loops(const ThreadView& thread) {
  const bool only_sleeps =
      thread.wait.is_timed && thread.reason.value_or(WaitReason::condition) == WaitReason::condition;
  return !thread.loop && !thread.is_worker && (!waits_within_job(thread) || only_sleeps);
}

// A signal handler may set an event or end a pause, but it does not release a lock or end a thread.
bool may_await_a_signal(const ThreadView& thread) {
  return thread.has_hooks && thread.awaits_signals && thread.id.tid == thread.id.pid &&
         thread.wait.kind == Waits::thread && thread.reason.value_or(WaitReason::condition) == WaitReason::condition;
}

// A server with no listening socket checks for work periodically, or waits for it with a timeout.
bool polls_for_work(const ThreadView& thread) {
  if (!thread.loop || !thread.loop->is_open_ended || thread.trains || !thread.partners.empty()) return false;
  const bool may_be_woken = waits_within_job(thread) && (thread.wait.is_timed || may_await_a_signal(thread));
  return thread.polls_a_queue || may_be_woken || (thread.wakes && !thread.computes);
}

// A client library reads its server's replies on a separate thread. In training, a collective looks the same.
bool may_await_a_client(const ThreadView& thread, const ThreadView& reader) {
  if (thread.reason == WaitReason::lock || !thread.partners.empty()) return false;
  return !thread.trains || awaits_a_result(thread) || (thread.reason && reader.kind != ThreadKind::library);
}

// Follows one thread's wait through the job, and visits each thread once.
class DoubtSearch {
 public:
  explicit DoubtSearch(const Threads& threads) : threads_(threads) {}

  std::optional<Doubt> about(const ThreadView& thread) {
    if (!visited_.insert(thread.id).second) return std::nullopt;
    if (thread.wait.kind == Waits::unknown) return Doubt::unreadable;
    if (!thread.has_hooks) {
      const bool only_waits = thread.wait.kind == Waits::process && !thread.wait.is_timed;
      return only_waits ? about_peers(thread) : Doubt::process;
    }
    if (thread.wait.kind == Waits::requests) return Doubt::requests;
    if (thread.wait.kind == Waits::outside) return Doubt::outside;
    if (is_outside_loops(thread)) return Doubt::no_loop;
    if (polls_for_work(thread)) return Doubt::polling;
    if (const auto doubt = about_children(thread)) return doubt;
    if (!waits_within_job(thread) && !waits_at_a_queue(thread) && !thread.polls_a_queue) return std::nullopt;
    return about_partners(thread)
        .or_else([&] { return about_peers(thread); })
        .or_else([&] { return about_workers(thread); })
        .or_else([&] { return about_siblings(thread); });
  }

 private:
  std::optional<Doubt> first(const auto& is_wanted, const auto& doubt_of) {
    for (const ThreadView& other : threads_) {
      if (const std::optional<Doubt> doubt = is_wanted(other) ? doubt_of(other) : std::nullopt) return doubt;
    }
    return std::nullopt;
  }

  std::optional<Doubt> about_processes(const auto& is_wanted) {
    return first([&](const ThreadView& other) { return other.id.tid == other.id.pid && is_wanted(other); },
                 [&](const ThreadView& other) { return about(other).transform([](Doubt) { return Doubt::process; }); });
  }

  std::optional<Doubt> about_peers(const ThreadView& thread) {
    // Every forked child holds a queue's pipe, so the hooks know better than /proc who is at the other end.
    if (!thread.partners.empty()) return std::nullopt;
    return about_processes(
        [&](const ThreadView& other) { return std::ranges::contains(thread.wait.peers, other.id.pid); });
  }

  // A wait for a child may be a loop of short sleeps, or a wait for a shared semaphore.
  std::optional<Doubt> about_children(const ThreadView& thread) {
    if (thread.computes || (!thread.wakes && !waits_within_job(thread))) return std::nullopt;
    return about_processes(
        [&](const ThreadView& other) { return other.parent_pid == thread.id.pid && (other.is_new || other.computes); });
  }

  std::optional<Doubt> about_partners(const ThreadView& thread) {
    return first([&](const ThreadView& other) { return std::ranges::contains(thread.partners, other.id); },
                 [&](const ThreadView& other) { return other.is_moving ? Doubt::others_move : about(other); });
  }

  std::optional<Doubt> about_workers(const ThreadView& thread) {
    if (!awaits_a_result(thread) && !waits_at_a_queue(thread)) return std::nullopt;
    return first([](const ThreadView& other) { return other.is_worker; },
                 [&](const ThreadView& other) { return about(other); });
  }

  // It is unknown which thread of its process this one waits for. A daemon thread may be a heartbeat or a metrics
  // server.
  std::optional<Doubt> about_siblings(const ThreadView& thread) {
    const bool awaits_work = !thread.trains && !thread.is_worker && thread.partners.empty() &&
                             (thread.reason == WaitReason::get || may_be_idle(thread));
    const bool may_await_any = awaits_a_result(thread) || (!thread.loop && !thread.is_worker);
    return first(
        [&](const ThreadView& other) { return other.id.pid == thread.id.pid && other.id != thread.id; },
        [&](const ThreadView& other) -> std::optional<Doubt> {
          const bool is_the_jobs = may_await_any && other.kind != ThreadKind::library;
          if (other.wait.kind == Waits::requests && (awaits_work || (is_the_jobs && other.kind != ThreadKind::daemon)))
            return Doubt::requests;
          if (other.wait.kind == Waits::outside && !other.is_moving && may_await_a_client(thread, other))
            return Doubt::outside;
          if (!awaits_work && !is_the_jobs) return std::nullopt;
          if (other.wait.kind == Waits::outside) return Doubt::outside;
          if (other.kind == ThreadKind::library) return std::nullopt;
          if (other.is_working) return Doubt::others_move;
          if (awaits_work && !other.is_moving && polls_for_work(other)) return Doubt::polling;
          return about_peers(other);
        });
  }

  const Threads& threads_;
  std::set<ThreadId> visited_;
};

std::optional<Doubt> doubt_about(const ThreadView& thread, const Threads& threads) {
  return DoubtSearch(threads).about(thread);
}

// A thread that is not primary and waits for its next item, or for room, is only idle.
bool is_a_suspect(const ThreadView& thread) {
  if (!thread.loop || thread.is_moving) return false;
  if (is_primary(thread)) return true;
  if (thread.polls_a_queue) return false;
  return !waits_within_job(thread) || thread.is_worker || (!may_be_idle(thread) && !waits_at_a_queue(thread));
}

// Checks whether the rest of the job may be continuing without the suspect.
std::optional<Doubt> doubt_from(const ThreadView& other, const ThreadView& suspect, const Threads& threads) {
  if (suspect.trains && !other.trains) return std::nullopt;
  const bool is_related = other.has_advanced || other.trains || other.id.pid == suspect.id.pid;
  if (!is_primary(suspect) && other.is_working) return Doubt::others_move;
  if (!is_primary(other) &&
      (is_primary(suspect) || other.kind != ThreadKind::foreground || other.id.pid != suspect.id.pid))
    return std::nullopt;
  if (is_outside_loops(other) && other.computes) return Doubt::no_loop;
  // A thread that only sleeps may be polling for the suspect's end, as a launcher does.
  const bool may_be_left_behind =
      suspect.kind == ThreadKind::daemon || (waits_within_job(suspect) && !suspect.is_worker);
  if (is_outside_loops(other) && is_related && may_be_left_behind) return Doubt::no_loop;
  const auto doubt = is_primary(other) && is_related ? doubt_about(other, threads) : std::nullopt;
  return doubt != Doubt::no_loop || !is_outside_loops(other) ? doubt : std::nullopt;
}

std::optional<Doubt> doubt_about_suspect(const ThreadView& suspect, const Threads& threads) {
  std::optional<Doubt> doubt = doubt_about(suspect, threads);
  for (const ThreadView& other : threads) {
    if (!doubt && other.id != suspect.id) doubt = doubt_from(other, suspect, threads);
  }
  return doubt;
}

Stall::Evidence find_deadlock(const Threads& threads) {
  if (std::ranges::none_of(threads, is_primary)) return Stall::Evidence::none;
  auto evidence = Stall::Evidence::deadlock;
  for (const ThreadView& thread : threads) {
    const bool is_seen = thread.has_hooks || thread.wait.kind == Waits::process;
    if (may_await_a_signal(thread)) return Stall::Evidence::none;
    if (is_seen && waits_within_job(thread) && !thread.wait.is_timed && !thread.wakes) continue;
    // Examples are tqdm's monitor, a GPU driver's thread, and an idle DataLoader worker that checks on its parent.
    const bool only_has_a_timer = thread.is_a_timer || (thread.is_worker && waits_at_a_queue(thread));
    const bool only_ticks = waits_within_job(thread) || thread.wait.kind == Waits::device;
    if (!is_seen || !only_has_a_timer || !only_ticks || thread.computes) return Stall::Evidence::none;
    evidence = Stall::Evidence::deadlock_but_for_timers;
  }
  return evidence;
}

}  // namespace

Stall judge_stall(const Threads& threads) {
  using std::ranges::all_of;
  using std::ranges::any_of;
  Stall stall;
  auto primaries = threads | std::views::filter(is_primary);
  const auto is_stopped = [](const ThreadView& thread) { return thread.wait.kind == Waits::stopped; };
  stall.is_suspended = any_of(primaries, is_stopped) && all_of(primaries, [&](const ThreadView& thread) {
                         return is_stopped(thread) || !thread.has_advanced;
                       });
  stall.all_ranks_wait =
      all_of(primaries, [&](const ThreadView& thread) { return !thread.trains || !doubt_about(thread, threads); });

  for (const ThreadView& thread : primaries) {
    if (stall.doubt == Doubt::no_loop && (thread.has_advanced || thread.wait.kind != Waits::process))
      stall.doubt = doubt_about(thread, threads).value_or(Doubt::no_loop);
  }
  for (const ThreadView& suspect : threads | std::views::filter(is_a_suspect)) {
    if (const auto doubt = doubt_about_suspect(suspect, threads)) {
      if (stall.doubt == Doubt::no_loop) stall.doubt = *doubt;
      continue;
    }
    // A collective blocks its thread or spins, and it may run on another thread, as for a checkpoint.
    const bool may_await_ranks = suspect.trains && suspect.wait.kind != Waits::sleep &&
                                 suspect.wait.kind != Waits::storage && suspect.reason != WaitReason::get;
    if (stall.evidence == Stall::Evidence::loop && (may_await_ranks || !stall.may_await_ranks)) continue;
    stall.evidence = Stall::Evidence::loop;
    stall.place = suspect.loop.value_or(LoopView{}).place;
    stall.may_await_ranks = may_await_ranks;
  }
  const auto deadlock = find_deadlock(threads);
  if (deadlock == Stall::Evidence::deadlock || stall.evidence == Stall::Evidence::none) stall.evidence = deadlock;
  stall.is_active = stall.evidence == Stall::Evidence::none && any_of(threads, [&](const ThreadView& thread) {
                      return thread.kind == ThreadKind::daemon ? thread.is_moving && stall.doubt == Doubt::requests
                                                               : thread.is_working;
                    });
  return stall;
}

}  // namespace stallwatch
