// Which wait a thread is in. Python's queues, futures and conditions all block on plain locks, so
// a hook on one of them only labels the call, and the hook on the lock records the wait if there is one.
#pragma once

#include <optional>

#include "events/clock.hpp"
#include "hook_clock.hpp"
#include "move_batcher.hpp"
#include "native.hpp"
#include "probe/hook_api.hpp"

namespace stallwatch::native {

struct Label {
  stallwatch_wait reason = STALLWATCH_WAIT_LOCK;
  stallwatch_channel channel{};  // It is a copy, as a greenlet may never come back to take its label off.
};

struct ThreadState {
  std::optional<Label> label;
  bool waiting = false;
  bool waiting_for_input = false;
  bool muted = false;       // A library's own thread is muted.
  bool is_pythons = false;  // It is false for a thread that native code started.
  bool loads_batches = false;
  stallwatch_name stage_if_it_works = kNoName;  // A muted thread becomes this stage when it moves a job's item.
  std::uint32_t number = 0;                     // 0 until a queue needs to tell it from others
  const PyObject* task_stage = nullptr;         // A task set stages.current.stage to this, unless it is null.
  MoveBatcher moves;

  [[nodiscard]] bool is_heard() const { return !muted && stallwatch_recording() != 0; }
};

inline constinit thread_local ThreadState this_thread;

// A training loop that waits for a queue outside its other phases waits for input, as behind a prefetching thread.
bool begin_input_wait();
void end_input_wait();

// The outermost label holds. Returns whether this one did, and so must be taken off again.
inline bool put_label(stallwatch_wait reason, const stallwatch_channel* channel) {
  if (this_thread.label) return false;
  this_thread.label = {.reason = reason, .channel = channel != nullptr ? *channel : stallwatch_channel{}};
  return true;
}

// Returns whether a wait began, and so must be ended. A label overrides `unlabelled`.
inline bool begin_wait(Label unlabelled, std::uint32_t lock = 0) {
  ThreadState& thread = this_thread;
  if (thread.waiting || !thread.is_heard()) return false;
  thread.moves.flush();
  Label label = thread.label.value_or(unlabelled);
  thread.waiting_for_input = label.reason == STALLWATCH_WAIT_GET && begin_input_wait();
  if (label.reason <= STALLWATCH_WAIT_PUT) {
    stallwatch_wait_begin(label.reason, label.channel.id != 0 ? &label.channel : nullptr);
  } else {
    stallwatch_hook_wait_begin(label.reason, lock);
  }
  return thread.waiting = true;
}

inline void end_wait(bool timed_out = false) {
  this_thread.waiting = false;
  if (std::exchange(this_thread.waiting_for_input, false)) end_input_wait();
  if (timed_out) {
    stallwatch_hook_emit(Kind::wait_end, 0, 1);
  } else {
    stallwatch_wait_end();
  }
}

}  // namespace stallwatch::native
