// A channel as the engine plays it: its depth, and the threads that wait at its two ends.
#pragma once

#include "replay/engine/agenda.hpp"

namespace stallwatch::replay::engine {

class Queue {
 public:
  Queue(const Channel& channel, Agenda& agenda)
      : agenda_(&agenda), capacity_(channel.capacity), depth_(std::min(channel.depth, channel.capacity)) {}

  int producers = 0;  // still at work, as the next
  int consumers = 0;

  // Returns whether the thread can go on at once.
  bool use(Thread& thread, const Op& op) {
    const bool is_put = op.act != Act::get;
    thread.wanted = op.count;
    thread.hand_over_s = op.wait_s;
    const bool is_done = move_items(thread, is_put) || op.act == Act::offer;
    if (!is_done) agenda_->block(thread, is_put ? putters_ : getters_);
    thread.has_got = thread.has_got || (is_done && !is_put);
    serve();
    return is_done;
  }

  void serve() {
    for (;;) {
      const std::int64_t before = depth_;
      while (!getters_.empty() && move_items(*getters_.front(), false)) {
        Thread& thread = *getters_.front();
        if (!std::exchange(thread.has_got, true)) thread.team->first_waits_s += agenda_->now() - thread.blocked_at;
        agenda_->wake_first(getters_);
      }
      const std::int64_t between = depth_;
      while (!putters_.empty() && move_items(*putters_.front(), true)) agenda_->wake_first(putters_);
      if (between == before && depth_ == before) return;
    }
  }

  // Lets a waiting thread go, if there is one. Its item is owed, so that a true deadlock comes back.
  bool pardon_one() {
    Line& line = getters_.empty() ? putters_ : getters_;
    if (line.empty()) return false;
    depth_ += getters_.empty() ? line.front()->wanted : -line.front()->wanted;
    agenda_->wake_first(line);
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

  Agenda* agenda_;
  std::int64_t capacity_;
  std::int64_t depth_;
  Line getters_;
  Line putters_;
};

}  // namespace stallwatch::replay::engine
