// A simulated channel: its depth, and the threads that wait at its two ends, which are served in order of arrival.
#pragma once

#include "replay/engine/dispatcher.hpp"

namespace stallwatch::replay::engine {

class Queue {
 public:
  Queue(const Channel& channel, Dispatcher& dispatcher)
      : dispatcher_(&dispatcher), capacity_(channel.capacity), depth_(std::min(channel.depth, channel.capacity)) {}

  int producers = 0;  // These two count the threads that still have tasks.
  int consumers = 0;

  // Returns whether the thread can go on at once.
  bool use(Thread& thread, const Op& op) {
    const bool is_put = op.kind != OpKind::get;
    thread.wanted = op.count;
    thread.transfer_s = op.wait_s;
    const bool is_done = move_items(thread, is_put) || op.kind == OpKind::try_put;
    if (!is_done) dispatcher_->block(thread, is_put ? putters_ : getters_);
    thread.has_got = thread.has_got || (is_done && !is_put);
    serve();
    return is_done;
  }

  void serve() {
    for (;;) {
      const std::int64_t before = depth_;
      while (!getters_.empty() && move_items(*getters_.front(), false)) {
        Thread& thread = *getters_.front();
        if (!std::exchange(thread.has_got, true)) thread.state->first_waits_s += dispatcher_->now() - thread.blocked_at;
        dispatcher_->wake_first(getters_);
      }
      const std::int64_t between = depth_;
      while (!putters_.empty() && move_items(*putters_.front(), true)) dispatcher_->wake_first(putters_);
      if (between == before && depth_ == before) return;
    }
  }

  // Lets a waiting thread go, if there is one. Its item is owed, so that a true deadlock comes back.
  bool release_one() {
    WaitList& waiters = getters_.empty() ? putters_ : getters_;
    if (waiters.empty()) return false;
    depth_ += getters_.empty() ? waiters.front()->wanted : -waiters.front()->wanted;
    dispatcher_->wake_first(waiters);
    return true;
  }

 private:
  // Once the threads at one end have done all that the window holds, those at the other wait for them no more.
  bool move_items(Thread& thread, bool is_put) {
    const std::int64_t moved =
        std::clamp<std::int64_t>(is_put ? capacity_ - std::max<std::int64_t>(depth_, 0) : depth_, 0, thread.wanted);
    depth_ += is_put ? moved : -moved;
    thread.wanted -= moved;
    return thread.wanted == 0 || (is_put ? consumers : producers) == 0;
  }

  Dispatcher* dispatcher_;
  std::int64_t capacity_;
  std::int64_t depth_;
  WaitList getters_;
  WaitList putters_;
};

}  // namespace stallwatch::replay::engine
