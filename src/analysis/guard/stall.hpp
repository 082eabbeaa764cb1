// Decides whether a job that makes no progress is stuck, from one look at its threads.
//
// The evidence is a deadlock, or a thread that is still inside a loop that used to advance. What that thread waits for
// is followed through the job, and anything on the way that may yet end by itself is a doubt, which spares the job.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/thread_wait.hpp"
#include "events/event.hpp"

namespace stallwatch {

// The innermost loop that a thread is in, of those that used to advance.
struct LoopView {
  std::string place;           // "the loop at train.py:12"
  std::uint64_t key = 0;       // of the thread's line in that loop
  bool is_open_ended = false;  // a while loop, or a for loop that is fetching its next item: it may be waiting for work
};

enum class ThreadKind : std::uint8_t { main, foreground, daemon, library };

struct ThreadView {
  ThreadId id;
  int parent_pid = 0;
  ThreadKind kind = ThreadKind::foreground;
  bool has_hooks = true;  // of its process, like the next two
  bool is_new = false;    // it was started since the job last progressed
  bool awaits_signals = false;
  bool trains = false;
  bool is_worker = false;   // a loader's, or in a pool's task
  bool is_a_timer = false;  // a native library's thread, or tqdm's monitor: its timers release no other thread
  bool has_advanced = false;

  // These hold for the latest part of the stall.
  bool is_moving = false;   // it advances, in a way that is no progress of the job's
  bool is_working = false;  // and another thread may be waiting for that
  bool polls_a_queue = false;
  bool wakes = false;
  bool computes = false;

  ThreadWait wait;
  std::optional<WaitReason> reason;  // by the hooks
  std::vector<ThreadId> partners;    // at the other end of the queue that it waits for
  std::optional<LoopView> loop;
  std::vector<std::uint64_t> keys;  // of its line in each frame, as LoopView has them
};

enum class Doubt : std::uint8_t { no_loop, requests, polling, outside, process, others_move, other_hosts, unreadable };

struct Stall {
  enum class Evidence : std::uint8_t {
    none,
    loop,
    deadlock,
    deadlock_but_for_timers,  // only a library's own threads still wake
  };

  Evidence evidence = Evidence::none;
  Doubt doubt = Doubt::no_loop;  // why there is no evidence
  std::string place;             // of the loop
  bool is_suspended = false;
  bool is_active = false;        // it serves requests or moves items, so there is nothing to alert of
  bool may_await_ranks = false;  // the evidence could be a wait in a collective
  bool all_ranks_wait = false;   // no training thread here gives rise to a doubt
};

Stall judge_stall(const std::vector<ThreadView>& threads);

}  // namespace stallwatch
