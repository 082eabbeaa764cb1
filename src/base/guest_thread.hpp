// A thread of ours in someone else's process. It blocks every signal, so that the job's threads get them as before.
#pragma once

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <system_error>
#include <thread>

namespace stallwatch {

class GuestThread {
 public:
  // Does nothing while it runs. False if the system has no thread to give.
  bool start(const auto& body) {
    if (thread_.joinable()) return true;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    is_stopping_ = false;
    try {
      thread_ = std::thread(body);
    } catch (const std::system_error&) {
      is_stopping_ = true;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return thread_.joinable();
  }

  void stop() {
    if (!thread_.joinable()) return;
    {
      const std::scoped_lock lock(mutex_);
      is_stopping_ = true;
    }
    stopping_.notify_one();
    thread_.join();
  }

  // For the body. False once it is to return.
  bool rest(std::chrono::nanoseconds time) {
    std::unique_lock lock(mutex_);
    return !stopping_.wait_for(lock, time, [this] { return is_stopping_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable stopping_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace stallwatch
