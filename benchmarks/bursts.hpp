// Times a span in bursts, each beside a burst of bare clock reads.
#pragma once

#include <algorithm>
#include <cstdio>
#include <thread>
#include <vector>
#include "base/median.hpp"
#include "events/clock.hpp"

namespace stallwatch {

// Bursts that fit in a ring, with a pause for the recorder: a dropped span would be cheaper than a real one.
inline constexpr int kBurst = 10'000;
inline constexpr int kWarmBursts = 100;
inline constexpr int kBursts = 400;

[[gnu::noinline]] double time_burst(const auto& body) {
  const auto begin = monotonic_now();
  for (int i = 0; i < kBurst; ++i) body();
  return static_cast<double>(monotonic_now() - begin) / kBurst;
}

void compare(const char* label, const auto& span, const auto& before_burst) {
  const auto read_clock = [] { asm volatile("" : : "r"(read_ticks(kHasCycleCounter))); };
  std::vector<double> spans;
  std::vector<double> clocks;
  for (int burst = 0; burst < kWarmBursts + kBursts; ++burst) {
    std::this_thread::sleep_for(std::chrono::milliseconds(burst < kWarmBursts ? 20 : 5));
    before_burst();
    const double clock_ns = time_burst([&] {
      read_clock();
      read_clock();
    });
    const double span_ns = time_burst(span);
    if (burst < kWarmBursts) continue;
    clocks.push_back(clock_ns);
    spans.push_back(span_ns);
  }
  if (label != nullptr) std::printf("%s %.3f %.3f\n", label, median_of(spans), median_of(clocks));
}

}  // namespace stallwatch
