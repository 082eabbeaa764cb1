// One pretended GPU, shared by the stand-ins for the driver, CUPTI and NVML.
//
// STAND_IN_STATE names the file through which NVML, in another process, sees it. STAND_IN lists quirks, with commas.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "events/clock.hpp"

namespace stand_in {

using stallwatch::monotonic_now;
using stallwatch::Nanos;

inline constexpr std::int64_t kTotalBytes = std::int64_t{16} << 30;

struct State {
  std::atomic<int> pid;
  std::atomic<std::int64_t> bytes;
  std::atomic<Nanos> busy_until;  // of the stream that is busy longest
  std::atomic<Nanos> kernel_ns;   // of all that were launched
};

inline State& state() {
  static State* const shared = [] {
    const char* path = std::getenv("STAND_IN_STATE");
    const int file = path != nullptr ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file < 0 || ftruncate(file, sizeof(State)) != 0) std::abort();
    void* memory = mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return static_cast<State*>(memory);
  }();
  return *shared;
}

inline bool has_quirk(const std::string& name) {
  const char* list = std::getenv("STAND_IN");
  return list != nullptr && (',' + std::string(list) + ',').contains(',' + name + ',');
}

// A call into the driver, and the work that it queued. Times are on the monotonic clock.
struct Activity {
  enum class Call : std::uint8_t { launch, upload, synchronize, graph_launch } call{};
  Nanos called = 0;
  Nanos returned = 0;
  Nanos begin = 0;
  Nanos end = 0;
  const char* kernel = nullptr;
  std::size_t bytes = 0;
  std::uint32_t stream = 0;
};

}  // namespace stand_in

// How the driver tells CUPTI.
extern "C" std::atomic<void (*)(const stand_in::Activity&)> stand_in_observer;
