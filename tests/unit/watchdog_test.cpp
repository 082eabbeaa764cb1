#include "analysis/guard/watchdog.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

namespace stallwatch {
namespace {

constexpr ThreadId kMainThread{.pid = 1, .tid = 1};
constexpr ThreadId kSideThread{.pid = 1, .tid = 2};

// Plays a job second by second against one rule.
class GuardedJob {
 public:
  explicit GuardedJob(const std::string& rule) : watchdog_(parse_rule(rule, true)) {}

  void emit(ThreadId id, Kind kind, std::uint32_t subject = 0, std::uint32_t arg = 0) {
    const Event event{.time = interval.end_ns, .kind = kind, .subject = subject, .arg = arg};
    progress.add(id, std::span(&event, 1));
  }

  void log(const std::string& name, double value) {
    interval.metrics.push_back({.name = name});
    progress.add(kMainThread, MetricPoint{.name = name, .time_ns = interval.end_ns, .value = value});
  }

  // Returns the second in which it is stopped, if it is.
  std::optional<int> play(int seconds, const auto& fill) {
    for (int second = 1; second <= seconds; ++second) {
      interval = {.begin_ns = (second - 1) * kSecond, .end_ns = second * kSecond, .covered_ns = kSecond};
      fill(second);
      for (const Alarm& alarm : watchdog_.check({.interval = interval,
                                                 .progress = progress,
                                                 .inspect = [&](Nanos) { return std::vector{thread}; },
                                                 .do_other_hosts_wait = [&] { return do_other_hosts_wait; }})) {
        if (alarm.kind == Alarm::Kind::stop) return second;
        if (alarm.kind == Alarm::Kind::alert) alerts.push_back(second);
      }
    }
    return std::nullopt;
  }

  // Ten steps, and then it stays in that phase, beside a logger that goes on.
  std::optional<int> train(Phase phase, Nanos cpu_ns, std::int64_t total_steps = 0) {
    thread.trains = true;
    return play(5000, [&](int second) {
      if (second <= 10) emit(kMainThread, Kind::phase), emit(kMainThread, Kind::step);
      emit(kSideThread, Kind::put, 1);
      RankTotals& rank = interval.ranks.emplace_back();
      rank.position = std::min(second, 10);
      rank.total_steps = total_steps;
      rank.phase = second <= 10 ? Phase::forward : phase;
      interval.stages = {{.name = "trainer", .cpu_ns = cpu_ns}};
      interval.gpus = {{.utilization_pct = weighted(cpu_ns > 0 || second <= 10 ? 100 : 0, 1)}};
    });
  }

  std::optional<int> step_at(const std::vector<int>& seconds) {
    return play(2000, [&](int second) {
      if (std::ranges::contains(seconds, second)) emit(kMainThread, Kind::step);
    });
  }

  Names names;
  ProgressMeter progress{names};
  Totals interval;
  ThreadView thread{.id = kMainThread,
                    .kind = ThreadKind::main,
                    .has_advanced = true,
                    .computes = true,
                    .wait = {.kind = ThreadWait::Kind::running},
                    .loop = LoopView{.key = 7},
                    .keys = {7}};
  bool do_other_hosts_wait = true;
  std::vector<int> alerts;

 private:
  Watchdog watchdog_;
};

TEST_CASE("a loop that makes no step hangs, at full use of its GPU and with a logger that goes on") {
  const Phase phase = GENERATE(Phase::backward_exchange, Phase::input, Phase::other);
  CHECK(GuardedJob("hang=60s").train(phase, kSecond) == 70);
  CHECK_FALSE(GuardedJob("idle-gpu=60s").train(phase, kSecond));
}

TEST_CASE(
    "an evaluation, checkpoint or compile is no hang while it works, and has ten times as long while it does not") {
  const Phase phase = GENERATE(Phase::evaluation, Phase::checkpoint, Phase::compile, Phase::recompile);
  CHECK_FALSE(GuardedJob("hang=60s").train(phase, kSecond));
  CHECK(GuardedJob("hang=60s").train(phase, 0) == 611);
}

TEST_CASE("what comes after the last step has ten times as long") {
  CHECK(GuardedJob("hang=60s").train(Phase::other, 0, 10) == 610);
}

TEST_CASE("a job that has left its loop gets one alert and is never stopped") {
  GuardedJob job("hang=60s");
  job.thread.loop.reset();
  CHECK_FALSE(job.step_at({9, 10}));
  CHECK(job.alerts == std::vector{70});
}

TEST_CASE("a rank that may be in a collective is stopped only if the other hosts wait too") {
  GuardedJob job("hang=60s");
  job.do_other_hosts_wait = false;
  SECTION("spinning") {
    CHECK_FALSE(job.train(Phase::backward, kSecond));
    CHECK(job.alerts == std::vector{70});
  }
  SECTION("asleep") {
    job.thread.wait.kind = ThreadWait::Kind::sleep;
    CHECK(job.train(Phase::other, 0) == 70);
  }
}

TEST_CASE("a pause that has ended by itself before may take twice as long again") {
  GuardedJob job("hang=60s");
  job.thread.loop.reset();
  CHECK(job.play(2000, [&](int second) {
    if (second == 10 || second == 110) job.emit(kMainThread, Kind::step);
    if (second == 110) job.thread.loop = LoopView{.key = 7};
  }) == 310);
}

TEST_CASE("time in which the job is suspended does not count") {
  GuardedJob job("hang=60s");
  CHECK(job.play(2000, [&](int second) {
    if (second <= 10) job.emit(kMainThread, Kind::step);
    job.thread.wait.kind = second > 10 && second < 1000 ? ThreadWait::Kind::stopped : ThreadWait::Kind::running;
  }) > 1030);
}

TEST_CASE("a deadlock is stopped after the duration, also before any progress") {
  GuardedJob job("hang=60s");
  job.thread = {.id = kMainThread, .kind = ThreadKind::main, .wait = {.kind = ThreadWait::Kind::thread}};
  CHECK(job.step_at({}) == 60);
}

TEST_CASE("a daemon thread's queue traffic is no progress, and another thread's is") {
  const Role role = GENERATE(Role::background, Role::replica);
  GuardedJob job("hang=60s");
  const auto stopped_at = job.play(1000, [&](int second) {
    if (second == 1) job.emit(kSideThread, Kind::stage, 1, static_cast<std::uint32_t>(role));
    if (second <= 10) job.emit(kMainThread, Kind::step);
    job.emit(kSideThread, Kind::put, 1);
  });
  CHECK(stopped_at == (role == Role::background ? std::optional(70) : std::nullopt));
}

TEST_CASE("only three bad losses in a row trip the rule, whichever optimizer's they are") {
  const std::string name = GENERATE("auto/loss", "auto/loss_2", "train/loss");
  GuardedJob job("nan");
  CHECK(job.play(100, [&](int second) {
    for (const double value : {1.0, std::nan(""), 1.0, HUGE_VAL, std::nan("")}) {
      if (second < 50) job.log(name, value);
    }
    if (second == 60) job.log(name, std::nan(""));
    job.log("auto/grad_norm", HUGE_VAL);
  }) == 60);
}

TEST_CASE("a GPU that idles trips its rule, and one that cannot be read does not") {
  CHECK(GuardedJob("idle-gpu=1m").train(Phase::input, 0) == 70);
  GuardedJob job("idle-gpu=1m");
  CHECK_FALSE(job.play(500, [&](int second) {
    job.interval.gpus = {{.utilization_pct = weighted(second < 5 ? std::optional(0) : std::nullopt, 1)}};
  }));
}

}  // namespace
}  // namespace stallwatch
