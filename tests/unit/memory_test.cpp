#include "analysis/facts/memory.hpp"

#include <cmath>

#include "analysis/facts/trend.hpp"
#include "analysis/rules/rules.hpp"
#include "support.hpp"
#include "system/cgroup.hpp"
#include "system/memory.hpp"

namespace stallwatch::testing {
namespace {

double growth_of(const auto& amount_at) {
  std::vector<Level> levels;
  for (int second = 0; second < 300; ++second) {
    const double amount = amount_at(static_cast<double>(second));
    levels.push_back({.time_s = static_cast<double>(second), .least = amount, .most = amount});
  }
  return find_trend(levels, 24).value().per_s;
}

TEST_CASE("a leak's rate is found under a sawtooth, after a warm-up, in steps, or from late on") {
  for (const double period : {3.0, 11.0, 29.0, 47.0})
    CHECK(growth_of([&](double at) { return (2 * at) + (400 * std::fmod(at, period) / period); }) ==
          Approx(2).epsilon(0.15));
  CHECK(growth_of([](double at) { return (2 * at) + (100 * std::min(at, 60.0)); }) == Approx(2));
  CHECK(growth_of([](double at) { return 40 * std::floor(at / 20); }) == Approx(2).epsilon(0.15));
  CHECK(growth_of([](double at) { return 2 * std::max(at - 190, 0.0); }) == Approx(2));
  CHECK(growth_of([](double at) { return at < 295 ? 2 * at : 0; }) == Approx(2));
}

// 50 MiB a second, in intervals that lengthen as a young run's do.
std::vector<Totals> young_leak(Nanos read_until, Nanos length) {
  constexpr std::int64_t kKibPerSecond = 50 << 10;
  std::vector<Totals> intervals;
  for (Nanos at = 0; at < length; at = intervals.back().end_ns) {
    Totals& interval = intervals.emplace_back();
    interval.begin_ns = at;
    interval.end_ns = at + (100 * kMillisecond) + (at / 10);
    if (at >= read_until) continue;
    const std::int64_t last = kKibPerSecond * interval.end_ns / kSecond;
    interval.memory = {
        {.kind = MemoryKind::ram, .least_kib = kKibPerSecond * at / kSecond, .most_kib = last, .last_kib = last}};
  }
  return intervals;
}

TEST_CASE("a leak's rate is right while a young run's intervals lengthen") {
  MemoryReport memory;
  add_growth(memory, young_leak(5 * kSecond, 5 * kSecond), std::nullopt, false);
  CHECK(memory.growth.value().mib_per_s == Approx(50).epsilon(0.001));
}

TEST_CASE("growth is unknown if memory then went unread for longer than it was seen to rise") {
  MemoryReport memory;
  add_growth(memory, young_leak(5 * kSecond, 10 * kSecond), std::nullopt, false);
  CHECK_FALSE((memory.growth || memory.is_trend_known));
  add_growth(memory, young_leak(5 * kSecond, 7 * kSecond), std::nullopt, false);
  CHECK(memory.growth);
}

TEST_CASE("a jump across a pause in the readings is no leak") {
  std::vector<Level> levels;
  for (const auto [time_s, amount] : std::to_array<std::pair<double, double>>(
           {{6.3, 252}, {9.6, 414}, {9.9, 429}, {10.3, 432}, {11.2, 424}, {11.7, 424}, {12.9, 424}, {15.9, 458}}))
    levels.push_back({.time_s = time_s, .least = amount, .most = amount});
  CHECK_FALSE(find_trend(levels, 24));
}

TEST_CASE("a leak after a pause in the readings is found") {
  std::vector<Level> levels;
  for (int second = 0; second < 300; second += second == 105 ? 80 : 1)
    levels.push_back({.time_s = 1.0 * second, .least = 2.0 * second, .most = 2.0 * second});
  CHECK(find_trend(levels, 24).value().per_s == Approx(2));
}

TEST_CASE("a young leak of torch's is found though a reading came early in its interval") {
  std::vector<Totals> intervals;
  for (Nanos at = 0; at < 4500 * kMillisecond; at = intervals.back().end_ns) {
    Totals& interval = intervals.emplace_back();
    interval.begin_ns = at;
    interval.end_ns = at + (100 * kMillisecond) + (at / 10);
    const std::int64_t kib = (250 << 10) * (at < 3 * kSecond ? interval.end_ns : at) / kSecond;
    interval.memory = {{.kind = MemoryKind::allocated, .least_kib = kib, .most_kib = kib, .last_kib = kib}};
  }
  MemoryReport memory;
  add_growth(memory, intervals, std::nullopt, false);
  CHECK(memory.growth.value().mib_per_s == Approx(250).epsilon(0.25));
}

TEST_CASE("no warm-up, sawtooth or jump is a leak") {
  for (int length = 2; length <= 240; length += 2) {
    CAPTURE(length);
    CHECK(growth_of([&](double at) { return 10 * std::min<double>(at, length); }) == 0);
    CHECK(growth_of([&](double at) { return 1000 * std::fmod(at, length) / length; }) == 0);
    CHECK(growth_of([&](double at) { return at < length ? 0 : at < length + 50 ? 500 : 1000; }) == 0);
    CHECK(growth_of([&](double at) { return 1000 * (1 - std::exp(-at / std::min(length, 200))); }) == 0);
  }
}

TEST_CASE("a collection in each forked worker is no leak, unlike as much copied little by little") {
  const auto finds = [](const auto& copied_mib_at) {
    std::vector<Totals> intervals(20);
    for (std::int64_t at = 0; Totals& interval : intervals) {
      const std::int64_t copied = copied_mib_at(at++) << 10;
      interval.memory = {
          {.kind = MemoryKind::process, .name = "loader", .last_kib = (200 << 10) + copied, .pid = 9, .processes = 2},
          {.kind = MemoryKind::process, .name = "trainer", .last_kib = 100 << 10, .pid = 5, .processes = 1},
          {.kind = MemoryKind::process_rss, .last_kib = 900 << 10}};
    }
    return find_copied_pages(intervals).has_value();
  };
  CHECK(!finds([](std::int64_t at) { return at < 8 ? 0 : at < 10 ? 130 : 260; }));
  CHECK(finds([](std::int64_t at) { return 13 * at; }));
}

TEST_CASE_METHOD(Scratch, "a cgroup's out-of-memory kills are read in either version") {
  write("v2/memory.events", "max 9\noom 4\noom_kill 2\noom_group_kill 0\n");
  write("v1/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n");
  CHECK(read_cgroup_oom_kills(path / "v2") == 2);
  CHECK(read_cgroup_oom_kills(path / "v1") == 3);
  CHECK(!read_cgroup_oom_kills(path / "none"));
}

TEST_CASE_METHOD(Scratch, "a cgroup's memory is read without its file cache, in either version") {
  write("v2/memory.current", "1000\n");
  write("v2/memory.stat", "anon 500\ninactive_file 300\nactive_file 100\n");
  write("v2/memory.pressure",
        "some avg10=1.00 avg60=0.00 avg300=0.00 total=7\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=3\n");
  write("v1/memory.usage_in_bytes", "1000\n");
  write("v1/memory.stat", "active_file 1\ntotal_inactive_file 200\ntotal_active_file 100\n");
  CHECK(read_cgroup_memory_use(path / "v2") == 600);
  CHECK(read_cgroup_memory_use(path / "v1") == 700);
  CHECK(read_memory_stall_ns(path / "v2", path) == 7000);
  CHECK(!read_memory_stall_ns(path / "v1", path));
}

}  // namespace
}  // namespace stallwatch::testing
