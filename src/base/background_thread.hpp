// A thread that stallwatch runs inside the job's process. It blocks every signal, so that the job's threads still
// receive them.
#pragma once

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <system_error>
#include <thread>

namespace stallwatch {

class BackgroundThread {
 public:
  // Does nothing if the thread is already running. Returns false if it cannot be created.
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

  // The thread's body calls this to sleep. It returns false once the body must return.
  bool sleep_for(std::chrono::nanoseconds time) {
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
