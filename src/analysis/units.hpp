// Times and conversions that the analysis uses everywhere.
#pragma once

#include "events/event.hpp"

namespace stallwatch {

inline constexpr Nanos kShortestJudged = 200 * kMillisecond;
inline constexpr double kHour = 3600;  // seconds

inline double seconds(Nanos time) { return static_cast<double>(time) / kSecond; }

inline double mib_of_kib(std::int64_t kib) { return static_cast<double>(kib) / (1 << 10); }
inline double mib_of_bytes(std::int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

// 0 where there is nothing to divide by.
inline double ratio(auto part, auto whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace stallwatch
