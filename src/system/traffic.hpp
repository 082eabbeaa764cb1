// Counts the bytes that processes write, read from storage, and exchange over TCP.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace stallwatch {

class TrafficMeter {
 public:
  // Returns the bytes since the last call. Only reads from storage count, because a loop that polls /proc reads
  // megabytes.
  std::int64_t count(const std::vector<int>& pids);

 private:
  using Counters = std::map<std::int64_t, std::int64_t>;

  Counters by_process_;
  Counters by_socket_;
};

}  // namespace stallwatch
