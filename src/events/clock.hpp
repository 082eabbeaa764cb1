// The clocks that stamp records.
#pragma once

#include <cstdint>
#include <ctime>

#include "events/event.hpp"

namespace stallwatch {

inline Nanos read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return (now.tv_sec * kSecond) + now.tv_nsec;
}

inline timespec as_timespec(Nanos time) { return {.tv_sec = time / kSecond, .tv_nsec = time % kSecond}; }

inline Nanos monotonic_now() { return read_clock(CLOCK_MONOTONIC); }

// The Unix time of a moment on the monotonic clock.
inline Nanos unix_time_of(Nanos moment) {
  Nanos narrowest = INT64_MAX;
  Nanos offset = 0;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Nanos before = monotonic_now();
    const Nanos unix_time = read_clock(CLOCK_REALTIME);
    if (const Nanos width = monotonic_now() - before; width < narrowest) {
      narrowest = width;
      offset = unix_time - before;
    }
  }
  return moment + offset;
}

#ifdef __x86_64__
inline constexpr bool kHasCycleCounter = true;
inline std::uint64_t cycle_counter() { return __builtin_ia32_rdtsc(); }
#else
inline constexpr bool kHasCycleCounter = false;
inline std::uint64_t cycle_counter() { return 0; }
#endif

inline std::uint64_t read_ticks(bool use_cycle_counter) {
  if (use_cycle_counter) [[likely]]
    return cycle_counter();
  return static_cast<std::uint64_t>(monotonic_now());
}

}  // namespace stallwatch
