// Decides whether the items of a queue are the job's work, or a library's private business.
//
// A queue that the job's own code uses counts, and one that the standard library uses for itself never does. One that
// only a library uses counts once it delivers: a thread of the job has taken two items and put none. A thread that both
// puts and takes before that shows it to be a pool of resources. What only flows into a library's thread never counts.
#pragma once

#include <cstdint>

namespace stallwatch::native {

// Whose code calls a queue.
enum class Owner : std::uint8_t { job, library, internal };

class QueueUse {
 public:
  [[nodiscard]] bool counts() const { return state_ == State::counts; }
  [[nodiscard]] bool is_private() const { return state_ == State::is_private; }

  // The first put and the first get are enough.
  [[nodiscard]] bool needs_caller(bool is_put) const { return state_ == State::undecided && !knows_caller_[is_put]; }

  void called_by(bool is_put, Owner owner) {
    knows_caller_[is_put] = true;
    if (owner == Owner::internal) {
      decide(State::is_private);
    } else if (owner == Owner::job || is_shared_) {
      decide(State::counts);
    }
  }

  // It has been handed to another process, whose use of it cannot be seen from this one.
  void share() {
    is_shared_ = true;
    if (knows_caller_[0] || knows_caller_[1]) decide(State::counts);
  }

  void make_private() { state_ = State::is_private; }

  // An item has moved. Returns how many to report on that side: none while the queue does not count, and later those
  // that were held back too.
  std::uint32_t move(bool is_put, std::uint32_t thread, bool is_helper) {
    if (state_ == State::undecided) [[unlikely]]
      learn(is_put, std::uint64_t{1} << (thread % 64), is_helper);
    has_moved_ = true;
    const std::uint32_t items = held_back_[is_put] + 1;
    held_back_[is_put] = counts() ? 0 : items;
    return counts() ? items : 0;
  }

  // A log record is no item, and a queue that begins with one is for logging, whoever made it.
  void move_log_record() {
    if (!has_moved_) make_private();
  }

 private:
  enum class State : std::uint8_t { undecided, counts, is_private };

  void decide(State state) {
    if (state_ == State::undecided) state_ = state;
  }

  void learn(bool is_put, std::uint64_t thread, bool is_helper) {
    const bool has_done_so = (threads_[is_put] & thread) != 0;
    threads_[is_put] |= thread;
    if ((threads_[0] & threads_[1]) != 0) {
      decide(State::is_private);
    } else if (!is_put && has_done_so && !is_helper) {
      decide(State::counts);
    }
  }

  State state_ = State::undecided;
  bool is_shared_ = false;
  bool has_moved_ = false;
  // Each of these has one entry for gets, and then one for puts.
  bool knows_caller_[2] = {};
  std::uint32_t held_back_[2] = {};
  std::uint64_t threads_[2] = {};
};

}  // namespace stallwatch::native
