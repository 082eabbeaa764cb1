// Prints, for each way to make a span, its median cost in nanoseconds and that of two bare clock reads.
#include <stallwatch/stallwatch.hpp>

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <barrier>
#include <cstdio>
#include <thread>
#include <vector>

#include "events/clock.hpp"

namespace {

using stallwatch::monotonic_now;

// Bursts that fit in a ring, with a pause for the recorder: a dropped span would be cheaper than a real one.
constexpr int kBurst = 10'000;
constexpr int kWarmBursts = 100;
constexpr int kBursts = 400;

[[gnu::noinline]] double time_burst(const auto& body) {
  const auto begin = monotonic_now();
  for (int i = 0; i < kBurst; ++i) body();
  return static_cast<double>(monotonic_now() - begin) / kBurst;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void compare(const char* label, const auto& span, const auto& before_burst) {
  const auto read_clock = [] { asm volatile("" : : "r"(stallwatch::read_ticks(stallwatch::kHasCycleCounter))); };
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
  if (label != nullptr) std::printf("%s %.3f %.3f\n", label, median(spans), median(clocks));
}

}  // namespace

int main() {
  const auto macro = [] { STALLWATCH_SPAN("span"); };
  compare("macro", macro, [] {});
  if (!stallwatch::recording()) return 0;

  const stallwatch_name name = stallwatch::intern("span");
  compare(
      "abi",
      [name] {
        stallwatch_span_begin(name);
        stallwatch_span_end(name);
      },
      [] {});

  compare(
      "nvtx",
      [] {
        nvtxRangePushA("forward_attention");
        nvtxRangePop();
      },
      [] {});

  std::barrier together(2);
  const auto meet = [&] { together.arrive_and_wait(); };
  const std::jthread other([&] { compare(nullptr, macro, meet); });
  compare("threads", macro, meet);
}
