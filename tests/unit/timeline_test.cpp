#include <algorithm>
#include <cmath>
#include <random>

#include "support.hpp"
#include "timeline/summarizer.hpp"

namespace stallwatch::testing {
namespace {

struct Folding {
  void add(int tid, const std::vector<Event>& events) { summarizer.add({.pid = 1, .tid = tid}, events); }
  Event stage(const char* name, Role role = Role::replica) {
    return {0, Kind::stage, names.intern(name), static_cast<std::uint32_t>(role)};
  }

  Names names;
  Summarizer summarizer{names};
};

constexpr std::uint32_t kGet = 0;
constexpr std::uint32_t kCondition = 3;

const StageTotals& find(const Totals& totals, const std::string& name) {
  const auto stage = std::ranges::find(totals.stages, name, &StageTotals::name);
  REQUIRE(stage != totals.stages.end());
  return *stage;
}

TEST_CASE_METHOD(Folding, "a wait that spans intervals counts in each as it goes") {
  add(1, {stage("sink"), {30, Kind::wait_begin, 1, kGet}});
  CHECK(find(summarizer.close_interval(100), "sink").waited(WaitReason::get) == 70);
  CHECK_FALSE(summarizer.is_working({.pid = 1, .tid = 1}));
  add(1, {{150, Kind::wait_end, 0, 1}, {160, Kind::thread_end}});
  const Totals second = summarizer.close_interval(200);
  CHECK(find(second, "sink").waited(WaitReason::get) == 50);
  CHECK(find(second, "sink").alive_ns == 60);
  CHECK(summarizer.close_interval(300).stages.empty());
}

TEST_CASE_METHOD(Folding, "a wait for a signal that times out was a sleep") {
  add(1, {stage("pace"), {10, Kind::wait_begin, 7, kCondition}});
  Totals totals = summarizer.close_interval(100);
  add(1, {{110, Kind::wait_end, 0, 1}});
  merge(totals, summarizer.close_interval(200));
  CHECK(find(totals, "pace").waited(WaitReason::condition) == 0);
  CHECK(find(totals, "pace").seen(Activity::sleep) == 100);
}

TEST_CASE("a channel's depth is that of a simple model, whichever thread's events come first") {
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    Folding folding;
    std::array<std::vector<Event>, 4> threads;
    for (auto& events : threads) events = {folding.stage("any")};
    std::uint32_t depth = 0;
    double item_ns = 0;
    for (Nanos time = 0; time < 1000; ++time) {
      if (random() % 4 == 0) {
        const bool put = depth == 0 || random() % 2 == 0;
        depth = put ? depth + 1 : depth - 1;
        threads[random() % 4].push_back({time, put ? Kind::put : Kind::get, 1, round % 2 == 0 ? depth + 1 : 0});
      }
      item_ns += depth;
    }
    for (int tid = 0; tid < 4; ++tid) folding.add(tid + 1, threads[tid]);
    REQUIRE(folding.summarizer.close_interval(1000).channels.at(0).item_ns == item_ns);
  }
}

TEST_CASE_METHOD(Folding, "a metric's last value is its newest, in whichever order threads deliver its points") {
  const auto log = [&](std::int64_t step) {
    MetricPoint point{.name = "loss", .time_ns = step, .step = step, .value = static_cast<double>(step)};
    summarizer.add(1, point);
  };
  for (const std::int64_t step : {1, 4, 2}) log(step);
  CHECK(summarizer.close_interval(secs(1)).metrics.at(0).last == 4);
  log(3);
  const MetricTotals late = summarizer.close_interval(secs(2)).metrics.at(0);
  CHECK(late.count == 1);
  CHECK(late.last == 4);
  CHECK(late.last_step == 4);
}

TEST_CASE_METHOD(Folding,
                 "a pool's CPU goes to the stage inside its call, and other helpers' to the stage in native code") {
  const NameId model = names.intern("model");
  add(1, {stage("model", Role::pool)});
  add(2, {stage("infer"), {0, Kind::call_begin, model}, {secs(1), Kind::call_end, model}});
  add(3, {stage("tokenize"), {0, Kind::seen, static_cast<std::uint32_t>(Activity::thread), 1000}});
  add(1, {{0, Kind::cpu, 0, 900}});
  add(4, {{0, Kind::cpu, 0, 50}});
  const Totals totals = summarizer.close_interval(secs(1));
  CHECK(find(totals, "infer").helper_cpu_ns == 900 * kMicrosecond);
  CHECK(find(totals, "tokenize").helper_cpu_ns == 50 * kMicrosecond);
  add(1, {{secs(1), Kind::cpu, 0, 70}});  // it spins on
  CHECK(find(summarizer.close_interval(secs(2)), "infer").helper_cpu_ns == 70 * kMicrosecond);
}

TEST_CASE_METHOD(Folding, "spans pair by name, and an end with no beginning is left out") {
  const NameId a = names.intern("a");
  const NameId b = names.intern("b");
  add(1, {{0, Kind::span_end, a},
          {10, Kind::span_begin, a},
          {20, Kind::span_begin, b},
          {40, Kind::span_end, a},
          {70, Kind::span_end, b},
          {80, Kind::span_begin, a},
          {85, Kind::gap, 0, 9},
          {90, Kind::span_end, a}});
  const Totals totals = summarizer.close_interval(100);
  CHECK(totals.ranges.at(0).count == 1);
  CHECK(totals.ranges.at(0).total_ns == 30);
  CHECK(totals.ranges.at(1).total_ns == 50);
}

TEST_CASE_METHOD(Folding,
                 "a metric keeps its last value though it is not finite, and its bounds are of the finite ones") {
  for (const double value : {std::nan(""), 2.0, 5.0, double{INFINITY}}) {
    add(1, {{0, Kind::step}});
    MetricPoint point{.name = "loss", .step = -1, .value = value};
    summarizer.add(1, point);
  }
  const MetricTotals loss = summarizer.close_interval(1).metrics.at(0);
  CHECK(std::isnan(loss.first));
  CHECK(std::isinf(loss.last));
  CHECK(std::tuple(loss.count, loss.nonfinite, loss.min, loss.max, loss.last_step) == std::tuple(4, 2, 2.0, 5.0, 4));
}

TEST_CASE("quantiles are within 3.2% of the exact ones") {
  std::mt19937 random(2);
  std::lognormal_distribution<double> lengths(12, 2);
  std::vector<Nanos> exact(10'000);
  std::array<Histogram, 2> halves;
  for (Nanos& each : exact) halves[random() % 2].add(each = static_cast<Nanos>(lengths(random)));
  halves[0].merge(halves[1]);
  std::ranges::sort(exact);
  CHECK(*halves[0].quantile_ns(0.5) == Approx(exact[4999]).epsilon(0.032));
  CHECK(*halves[0].quantile_ns(0.99) == Approx(exact[9899]).epsilon(0.032));
  CHECK_FALSE(Histogram().quantile_ns(0.5));
}

TEST_CASE("names past the limit fold into one") {
  Names names;
  for (std::size_t i = 0; i < Names::kLimit; ++i) names.intern(std::to_string(i));
  CHECK(names[names.intern("one more")] == "other");
  CHECK(names[names.intern("7")] == "7");
}

}  // namespace
}  // namespace stallwatch::testing
