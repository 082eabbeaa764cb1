// How a stage's replicas take items in chunks, and deliver their results in order.
#pragma once

#include <map>
#include <stallwatch/detail/graph.hpp>
#include <stallwatch/stage_options.hpp>

namespace stallwatch::detail {

// Sizes chunks so that fast items amortize the lock, while slow items are taken one at a time.
class ChunkSize {
 public:
  ChunkSize(std::size_t capacity, const StageOptions& options)
      : limit_(options.linger.count() > 0 ? std::max<std::size_t>(capacity / 4, 1) : 1), replicas_(options.replicas) {}

  [[nodiscard]] std::size_t choose(std::size_t there) const {
    return std::min(size_, (there + replicas_ - 1) / replicas_);
  }

  void learn(std::size_t items, Clock::duration took) {
    constexpr std::chrono::nanoseconds kAim = std::chrono::microseconds(250);
    const auto fitting = static_cast<std::size_t>(kAim * items / std::max(took, Clock::duration(1)));
    size_ = std::clamp<std::size_t>(fitting, 1, std::min(2 * size_, limit_));
  }

 private:
  std::size_t size_ = 1;
  std::size_t limit_;
  std::size_t replicas_;
};

// A reorder buffer. It holds early results, up to the channel's capacity, so that one slow item does not stall the
// others.
template <class T>
class Sequencer {
 public:
  Sequencer(Channel<T>& output, Stage& stage) : output_(output), stage_(stage) {}

  // `turn` counts from 0 without gaps.
  void hand_in(std::uint64_t turn, std::vector<T>& results) {
    std::unique_lock lock(mutex_);
    const auto may_go_on = [&] { return turn == next_ || held_ < output_.capacity() || is_cancelled_; };
    if (!may_go_on()) {
      const Wait blocked(STALLWATCH_WAIT_PUT);
      const Clock::time_point began = Clock::now();
      ++stage_.out_of_turn;
      moved_.wait(lock, may_go_on);
      --stage_.out_of_turn;
      stage_.out_of_turn_ns += std::chrono::nanoseconds(Clock::now() - began).count();
    }
    if (turn != next_) {
      held_ += weight(results);
      early_[turn].swap(results);
      return;
    }
    while (true) {
      lock.unlock();
      output_.put_all(results);
      lock.lock();
      auto waiting = early_.extract(++next_);
      moved_.notify_all();
      if (!waiting) return;
      results.swap(waiting.mapped());
      held_ -= weight(results);
    }
  }

  // Delivers a chunk's results so far, if its turn has come.
  void hand_in_early(std::uint64_t turn, std::vector<T>& results) {
    std::unique_lock lock(mutex_);
    if (turn != next_) return;
    lock.unlock();
    output_.put_all(results);
    results.clear();
  }

  void cancel() {
    const std::scoped_lock lock(mutex_);
    is_cancelled_ = true;
    moved_.notify_all();
  }

 private:
  static std::size_t weight(const std::vector<T>& results) { return std::max<std::size_t>(results.size(), 1); }

  Channel<T>& output_;
  Stage& stage_;
  std::mutex mutex_;
  std::condition_variable moved_;
  std::map<std::uint64_t, std::vector<T>> early_;
  std::uint64_t next_ = 0;
  std::size_t held_ = 0;
  bool is_cancelled_ = false;
};

}  // namespace stallwatch::detail
