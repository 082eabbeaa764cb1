// Decides from one snapshot of its threads whether a job that makes no progress is stuck.
//
// The evidence is a deadlock, or a thread that is still inside a loop that used to advance. That thread's wait is
// followed through the job. Anything on the way that may still finish by itself is a Doubt, and a Doubt prevents the
// stop.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/thread_wait.hpp"
#include "events/event.hpp"

namespace stallwatch {

// The innermost loop that a thread is in, among those that used to advance.
struct LoopView {
  std::string place;      // An example is "the loop at train.py:12".
  std::uint64_t key = 0;  // Identifies the thread's line in that loop.
  // A while loop, or a for loop that is fetching its next item, may only be waiting for work.
  bool is_open_ended = false;
};

enum class ThreadKind : std::uint8_t { main, foreground, daemon, library };

struct ThreadView {
  ThreadId id;
  int parent_pid = 0;
  ThreadKind kind = ThreadKind::foreground;
  bool has_hooks = true;  // This member and the next two describe the thread's process.
  bool is_new = false;    // The process started after the job last progressed.
  bool awaits_signals = false;
  bool trains = false;
  bool is_worker = false;   // The thread is a DataLoader worker, or runs a pool's task.
  bool is_a_timer = false;  // The thread is a native library's or tqdm's monitor, whose timers release no other thread.
  bool has_advanced = false;

  // The following members describe the latest part of the stall.
  bool is_moving = false;   // The thread advances, but not in a way that counts as the job's progress.
  bool is_working = false;  // The thread does work that another thread may be waiting for.
  bool polls_a_queue = false;
  bool wakes = false;
  bool computes = false;

  ThreadWait wait;
  std::optional<WaitReason> reason;  // The hooks reported this reason.
  std::vector<ThreadId> partners;    // The threads at the other end of the queue that it waits for.
  std::optional<LoopView> loop;
  std::vector<std::uint64_t> keys;  // One key for the thread's line in each frame, as in LoopView.
};

enum class Doubt : std::uint8_t { no_loop, requests, polling, outside, process, others_move, other_hosts, unreadable };

struct Stall {
  enum class Evidence : std::uint8_t {
    none,
    loop,
    deadlock,
    deadlock_but_for_timers,  // Only a library's own threads still wake.
  };

  Evidence evidence = Evidence::none;
  Doubt doubt = Doubt::no_loop;  // Says why there is no evidence.
  std::string place;             // Describes the stuck loop.
  bool is_suspended = false;
  bool is_active = false;        // The job serves requests or moves items, so no alert is due.
  bool may_await_ranks = false;  // The evidence could be a wait in a collective.
  bool all_ranks_wait = false;   // No training thread on this host raises a doubt.
};

Stall judge_stall(const std::vector<ThreadView>& threads);

}  // namespace stallwatch
