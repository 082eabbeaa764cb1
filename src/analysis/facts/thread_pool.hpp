// The library's pool of threads in which a stage computes.
#pragma once

#include "analysis/facts/facts.hpp"

namespace stallwatch {

struct ThreadPool {
  Framework library{};       // This says how its size is set.
  std::int64_t threads = 0;  // The calling thread is one of them.
  bool is_limited = false;   // The job chose the size, and not the library.
};

// Returns nothing if the pool's size was not seen.
std::optional<ThreadPool> find_thread_pool(const Facts& facts, const std::string& stage);

}  // namespace stallwatch
