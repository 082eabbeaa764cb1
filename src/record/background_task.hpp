// Runs one slow reading at a time on its own thread, so that the rings are still drained if it never returns.
#pragma once

#include <chrono>
#include <future>
#include <optional>
#include <system_error>
#include <thread>

#include "events/clock.hpp"

namespace stallwatch {

template <class Result>
class BackgroundTask {
 public:
  [[nodiscard]] bool is_running() const { return result_.valid(); }
  // Returns the CPU time that the last reading took.
  [[nodiscard]] Nanos cost() const { return cost_; }

  // `read` must own everything it uses, because its thread is detached.
  void start(auto read) {
    std::packaged_task<std::pair<Result, Nanos>()> task([read = std::move(read)] {
      Result result = read();
      return std::pair{std::move(result), read_clock(CLOCK_THREAD_CPUTIME_ID)};
    });
    result_ = task.get_future();
    try {
      std::thread(std::move(task)).detach();
    } catch (const std::system_error&) {
      result_ = {};
    }
  }

  // Returns the result if it is ready within 2 ms, and rethrows whatever the reading threw.
  std::optional<Result> take() {
    constexpr auto kTimeout = std::chrono::milliseconds(2);
    if (!is_running() || result_.wait_for(kTimeout) != std::future_status::ready) return std::nullopt;
    auto [result, cost] = result_.get();
    cost_ = cost;
    return std::move(result);
  }

 private:
  std::future<std::pair<Result, Nanos>> result_;
  Nanos cost_ = 0;
};

}  // namespace stallwatch
