// One slow reading at a time, on a thread of its own, so that the rings are drained even if it never returns.
#pragma once

#include <chrono>
#include <future>
#include <optional>
#include <system_error>
#include <thread>

#include "events/clock.hpp"

namespace stallwatch {

template <class Result>
class Errand {
 public:
  [[nodiscard]] bool is_out() const { return result_.valid(); }
  // The CPU time that the last one took.
  [[nodiscard]] Nanos cost() const { return cost_; }

  // `read` must own all that it uses.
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

  // Throws what the reading threw.
  std::optional<Result> take() {
    constexpr auto kPatience = std::chrono::milliseconds(2);
    if (!is_out() || result_.wait_for(kPatience) != std::future_status::ready) return std::nullopt;
    auto [result, cost] = result_.get();
    cost_ = cost;
    return std::move(result);
  }

 private:
  std::future<std::pair<Result, Nanos>> result_;
  Nanos cost_ = 0;
};

}  // namespace stallwatch
