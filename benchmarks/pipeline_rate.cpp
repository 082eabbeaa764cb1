// Items a second through the same three stages in Pipeline and in oneTBB, taking turns. Prints a line of JSON for each.
#include <tbb/info.h>
#include <tbb/parallel_pipeline.h>

#include <algorithm>
#include <print>
#include <stallwatch/pipeline.hpp>

namespace {

using Item = std::uint64_t;

double seconds_on(clockid_t clock) { return static_cast<double>(stallwatch::detail::read_clock(clock)) / 1e9; }

// A fixed amount of arithmetic: a loop on the clock would count time off the core as work.
[[gnu::noinline]] Item work(Item item, std::int64_t steps) {
  for (std::int64_t i = 0; i < steps; ++i) item = (item ^ (item >> 29U)) * 0x9e3779b97f4a7c15U;
  return item;
}

struct Job {
  Item items = 0;
  std::int64_t steps = 0;
  bool is_parallel = false;  // all work is in the middle stage, which has replicas; else each stage has as much
  std::chrono::milliseconds pause{0};

  [[nodiscard]] Item make(Item index) const {
    if (pause.count() > 0) std::this_thread::sleep_for(pause);
    return work(index, is_parallel ? 0 : steps);
  }
  [[nodiscard]] Item fold(Item sum, Item item) const { return (sum * 31) + work(item, is_parallel ? 0 : steps); }
};

Item with_ours(const Job& job, std::size_t capacity) {
  const auto cores = static_cast<std::size_t>(tbb::info::default_concurrency());
  Item next = 0;
  Item sum = 0;
  stallwatch::Pipeline pipeline;
  const auto made =
      pipeline.source("make", [&] { return next < job.items ? std::optional(job.make(next++)) : std::nullopt; },
                      {.capacity = capacity});
  const auto worked = pipeline.stage("work", made, [&](Item item) { return work(item, job.steps); },
                                     {.replicas = job.is_parallel ? cores : 1, .ordered = true, .capacity = capacity});
  pipeline.sink("fold", worked, [&](Item item) { sum = job.fold(sum, item); });
  pipeline.run();
  return sum;
}

Item with_tbb(const Job& job, std::size_t tokens) {
  constexpr auto kSerial = tbb::filter_mode::serial_in_order;
  Item next = 0;
  Item sum = 0;
  const auto make = [&](tbb::flow_control& control) {
    if (next < job.items) return job.make(next++);
    control.stop();
    return Item{0};
  };
  tbb::parallel_pipeline(tokens,
                         tbb::make_filter<void, Item>(kSerial, make) &
                             tbb::make_filter<Item, Item>(job.is_parallel ? tbb::filter_mode::parallel : kSerial,
                                                          [&](Item item) { return work(item, job.steps); }) &
                             tbb::make_filter<Item, void>(kSerial, [&](Item item) { sum = job.fold(sum, item); }));
  return sum;
}

// Our capacities, then oneTBB's tokens.
constexpr std::size_t kOurs = 3;
constexpr std::array<std::size_t, 6> kRoom{stallwatch::kUsualCapacity, 512, 4096, 8, 128, 8192};

// Seconds that it took with each room, on that clock.
std::array<double, kRoom.size()> time_each(const Job& job, clockid_t clock) {
  std::array<double, kRoom.size()> times{};
  std::array<Item, kRoom.size()> sums{};
  for (std::size_t i = 0; i < times.size(); ++i) {
    const double began = seconds_on(clock);
    sums[i] = i < kOurs ? with_ours(job, kRoom[i]) : with_tbb(job, kRoom[i]);
    times[i] = seconds_on(clock) - began;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // until idle workers have stopped spinning
  }
  if (std::ranges::min(sums) != std::ranges::max(sums)) throw std::runtime_error("the results differ");
  return times;
}

void compare(std::int64_t microseconds, bool is_parallel, double steps_per_us) {
  const Job job{.items = static_cast<Item>((is_parallel ? 1'000'000 : 330'000) / microseconds),
                .steps = static_cast<std::int64_t>(steps_per_us * static_cast<double>(microseconds)),
                .is_parallel = is_parallel};
  for (int round = 0; round < 9; ++round) {
    const auto times = time_each(job, CLOCK_MONOTONIC);
    for (std::size_t i = 0; i < times.size(); ++i) {
      std::println(R"({{"us": {}, "parallel": {}, "ours": {}, "room": {}, "per_s": {}}})", microseconds, is_parallel,
                   i < kOurs, kRoom[i], static_cast<double>(job.items) / times[i]);
    }
  }
}

}  // namespace

int main() try {
  constexpr std::int64_t kTrial = 100'000'000;
  const double began = seconds_on(CLOCK_THREAD_CPUTIME_ID);
  if (work(static_cast<Item>(began * 1e9), kTrial) == 1) return 1;
  const double steps_per_us = kTrial / (seconds_on(CLOCK_THREAD_CPUTIME_ID) - began) / 1e6;
  for (const std::int64_t microseconds : {1, 100}) {
    for (const bool is_parallel : {true, false}) compare(microseconds, is_parallel, steps_per_us);
  }
  const auto cpu_s =
      time_each({.items = 2, .is_parallel = true, .pause = std::chrono::seconds(1)}, CLOCK_PROCESS_CPUTIME_ID);
  std::println(R"({{"idle_s": 2, "ours": {}, "tbb": {}}})", cpu_s.front(), cpu_s[kOurs]);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
