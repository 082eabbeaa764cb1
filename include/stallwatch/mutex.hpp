// A mutex whose waits and holds are recorded, so that a replay can tell what it costs. C++17.
#pragma once

#include <mutex>
#include <stallwatch/stallwatch.hpp>

namespace stallwatch {

// Use it like std::mutex. It records nothing unless a thread has recently had to wait for it.
class Mutex {
 public:
  void lock() {
    if (!mutex_.try_lock()) {
      const Wait taken(STALLWATCH_WAIT_LOCK);
      mutex_.lock();
      holds_to_record_ = STALLWATCH_HOLDS_AFTER_A_WAIT;
    }
    if (holds_to_record_ > 0) stallwatch_hold(this);
  }

  bool try_lock() {
    if (!mutex_.try_lock()) return false;
    if (holds_to_record_ > 0) stallwatch_hold(this);
    return true;
  }

  void unlock() {
    if (holds_to_record_ > 0) {
      --holds_to_record_;
      stallwatch_release(this);
    }
    mutex_.unlock();
  }

 private:
  std::mutex mutex_;
  int holds_to_record_ = 0;
};

}  // namespace stallwatch
