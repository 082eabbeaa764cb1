// A typed, bounded queue between threads, in C++17. Under `stallwatch run` it records its own traffic.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <deque>
#include <mutex>
#include <optional>
#include <stallwatch/stallwatch.hpp>
#include <stdexcept>
#include <vector>

namespace stallwatch {

inline constexpr std::size_t kUsualCapacity = 64;
inline constexpr std::chrono::microseconds kUsualLinger{2000};

struct ChannelCounts {
  std::int64_t puts = 0;
  std::int64_t gets = 0;
  double item_ns = 0;           // The channel's depth, integrated over time.
  std::int64_t starved_ns = 0;  // This member and the next are summed over the waiting threads.
  std::int64_t blocked_ns = 0;
  std::size_t stuck_getters = 0;  // This member and the next count the threads that are now waiting without a deadline.
  std::size_t stuck_putters = 0;
};

namespace detail {

using Clock = std::chrono::steady_clock;

inline std::int64_t read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return (std::int64_t{time.tv_sec} * 1'000'000'000) + time.tv_nsec;
}

// The threads waiting at one end of a channel. Waking a thread costs more than a quick item does, so while items are
// streaming a waiter first lingers, and is woken only once half the channel is available. Lingering backs off when it
// gathers nothing.
struct Waiters {
  std::condition_variable signal;
  int lingering = 0;
  int sleeping = 0;
  std::size_t without_deadline = 0;
  unsigned lingers_to_skip = 0;
  unsigned last_skipped = 0;
  std::int64_t waited_ns = 0;
};

// The part of a channel that does not depend on its item type.
class ChannelBase {
 public:
  ChannelBase(const ChannelBase&) = delete;
  ChannelBase& operator=(const ChannelBase&) = delete;

  // Ends the stream. Puts fail from now on, and gets fail once the channel is empty.
  void close() { finish(is_closed_); }
  // Makes every put and get fail at once.
  void cancel() { finish(is_cancelled_); }

  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] std::size_t size() const {
    const std::scoped_lock lock(mutex_);
    return size_;
  }
  [[nodiscard]] ChannelCounts counts() const {
    const std::scoped_lock lock(mutex_);
    const auto since = static_cast<double>(read_clock(CLOCK_MONOTONIC_COARSE) - changed_at_);
    return {puts_,
            puts_ - static_cast<std::int64_t>(size_),
            item_ns_ + (static_cast<double>(size_) * since),
            getters_.waited_ns,
            putters_.waited_ns,
            size_ == 0 && !has_ended() ? getters_.without_deadline : 0,
            size_ == capacity_ && !has_ended() ? putters_.without_deadline : 0};
  }

 protected:
  using Lock = std::unique_lock<std::mutex>;
  using Deadline = std::optional<Clock::time_point>;

  ChannelBase(std::size_t capacity, std::string_view name, std::chrono::microseconds linger)
      : capacity_(capacity), linger_(linger), probe_(static_cast<std::uint32_t>(capacity), name) {
    if (capacity == 0 || capacity > INT32_MAX)
      throw std::invalid_argument("a channel's capacity must be from 1 to 2147483647");
  }
  ~ChannelBase() = default;

  // Each returns how many slots or items are available, or 0 at the end of the stream or at the deadline.
  std::size_t wait_for_room(Lock& lock) {
    if (size_ == capacity_ && !has_ended()) {
      const Wait blocked = probe_.waiting_for_room();
      wait(lock, putters_, {}, [&] { return capacity_ - size_; });
    }
    return has_ended() ? 0 : capacity_ - size_;
  }
  std::size_t wait_for_items(Lock& lock, Deadline deadline) {
    if (size_ == 0 && !has_ended()) {
      const Wait starved = probe_.waiting_for_item();
      wait(lock, getters_, deadline, [&] { return size_; });
    }
    return is_cancelled_ ? 0 : size_;
  }

  // Both release the lock.
  void after_put(Lock& lock, std::size_t count) {
    puts_ += static_cast<std::int64_t>(count);
    const std::size_t size = resize(size_ + count);
    wake(lock, getters_, size);
    probe_.put(static_cast<std::uint32_t>(size), static_cast<std::uint32_t>(count));
  }
  void after_get(Lock& lock, std::size_t count) {
    const std::size_t size = resize(size_ - count);
    wake(lock, putters_, capacity_ - size);
    probe_.get(static_cast<std::uint32_t>(size), static_cast<std::uint32_t>(count));
  }

  mutable std::mutex mutex_;

 private:
  [[nodiscard]] bool has_ended() const { return is_closed_ || is_cancelled_; }

  void finish(bool& flag) {
    const std::scoped_lock lock(mutex_);
    flag = true;
    getters_.signal.notify_all();
    putters_.signal.notify_all();
  }

  // The coarse clock is several times cheaper. It samples the depth once per tick.
  std::size_t resize(std::size_t size) {
    if (const std::int64_t now = read_clock(CLOCK_MONOTONIC_COARSE); now != changed_at_) {
      item_ns_ += static_cast<double>(size_) * static_cast<double>(now - changed_at_);
      changed_at_ = now;
    }
    return size_ = size;
  }

  template <class Count>
  void wait(Lock& lock, Waiters& waiters, Deadline deadline, const Count& available) {
    constexpr unsigned kMostSkipped = 1023;
    const Clock::time_point began = Clock::now();
    if (waiters.lingers_to_skip > 0) {
      --waiters.lingers_to_skip;
    } else if (linger_.count() > 0) {
      const std::int64_t moved_before = moved();
      ++waiters.lingering;
      waiters.signal.wait_until(lock, std::min(began + linger_, deadline.value_or(Clock::time_point::max())));
      --waiters.lingering;
      const bool has_gathered = moved() - moved_before > 1;
      waiters.last_skipped = waiters.lingers_to_skip =
          has_gathered ? 0 : std::min((4 * waiters.last_skipped) + 3, kMostSkipped);
    }
    const auto is_over = [&] { return available() > 0 || has_ended(); };
    ++waiters.sleeping;
    if (deadline) {
      waiters.signal.wait_until(lock, *deadline, is_over);
    } else {
      ++waiters.without_deadline;
      waiters.signal.wait(lock, is_over);
      --waiters.without_deadline;
    }
    --waiters.sleeping;
    waiters.waited_ns += std::chrono::nanoseconds(Clock::now() - began).count();
  }

  // Returns the sum of all puts and gets.
  [[nodiscard]] std::int64_t moved() const { return (2 * puts_) - static_cast<std::int64_t>(size_); }

  void wake(Lock& lock, Waiters& waiters, std::size_t available) const {
    const bool is_wanted = waiters.sleeping > 0 || (waiters.lingering > 0 && 2 * available >= capacity_);
    lock.unlock();
    if (is_wanted) available > 1 ? waiters.signal.notify_all() : waiters.signal.notify_one();
  }

  std::size_t size_ = 0;
  std::int64_t puts_ = 0;
  std::int64_t changed_at_ = 0;
  double item_ns_ = 0;
  bool is_closed_ = false;
  bool is_cancelled_ = false;
  std::size_t capacity_;
  std::chrono::microseconds linger_;
  Waiters getters_;
  Waiters putters_;
  QueueProbe probe_;
};

}  // namespace detail

// Any number of threads may use either end. The channel must outlive their calls.
template <class T>
class Channel : public detail::ChannelBase {
 public:
  // While items are streaming, one may wait up to `linger` for others, so that they share one wake-up.
  explicit Channel(std::size_t capacity = kUsualCapacity, std::string_view name = {},
                   std::chrono::microseconds linger = kUsualLinger)
      : ChannelBase(capacity, name, linger) {}

  // Waits for room. Returns false if the channel is closed or cancelled.
  bool put(T item) {
    Lock lock(mutex_);
    if (wait_for_room(lock) == 0) return false;
    items_.push_back(std::move(item));
    after_put(lock, 1);
    return true;
  }

  // Moves all items in, as `put` does, but takes the lock less often.
  bool put_all(std::vector<T>& items) {
    for (auto next = items.begin(); next != items.end();) {
      Lock lock(mutex_);
      const std::size_t count = std::min(wait_for_room(lock), static_cast<std::size_t>(items.end() - next));
      if (count == 0) return false;
      for (std::size_t i = 0; i < count; ++i) items_.push_back(std::move(*next++));
      after_put(lock, count);
    }
    return true;
  }

  // Waits for an item. Returns nothing at the end of the stream, or at the deadline.
  std::optional<T> get(Deadline deadline = {}) {
    Lock lock(mutex_);
    if (wait_for_items(lock, deadline) == 0) return std::nullopt;
    std::optional<T> item(std::move(items_.front()));
    items_.pop_front();
    after_get(lock, 1);
    return item;
  }

  // Waits like `get`, and appends `choose(available)` items to `into`. `choose` is called under the channel's lock.
  template <class Choose>
  bool get_some(std::vector<T>& into, const Choose& choose, Deadline deadline = {}) {
    Lock lock(mutex_);
    const std::size_t there = wait_for_items(lock, deadline);
    if (there == 0) return false;
    const std::size_t count = std::clamp<std::size_t>(choose(there), 1, there);
    for (std::size_t i = 0; i < count; ++i, items_.pop_front()) into.push_back(std::move(items_.front()));
    after_get(lock, count);
    return true;
  }

 private:
  std::deque<T> items_;
};

}  // namespace stallwatch
