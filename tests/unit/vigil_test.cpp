#include "analysis/vigil.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

namespace stallwatch {
namespace {

// Returns the second in which the rule trips, if it does.
std::optional<int> trips_at(const std::string& rule, int seconds, const auto& fill) {
  Vigil vigil(parse_rule(rule, true));
  for (int second = 1; second <= seconds; ++second) {
    Totals interval{.begin_ns = (second - 1) * kSecond, .end_ns = second * kSecond, .covered_ns = kSecond};
    fill(interval, second);
    for (const Alarm& alarm : vigil.see(interval, 0)) {
      if (alarm.kind == Alarm::Kind::stop) return second;
    }
  }
  return std::nullopt;
}

// Ten steps, and then it stays in that phase.
auto training(Phase phase, Nanos cpu_ns, std::int64_t total_steps = 0) {
  return [=](Totals& interval, int second) {
    RankTotals& rank = interval.ranks.emplace_back();
    rank.steps = second <= 10 ? 1 : 0;
    rank.position = std::min(second, 10);
    rank.total_steps = total_steps;
    rank.phase = second <= 10 ? Phase::forward : phase;
    interval.stages = {{.name = "logger"}, {.name = "trainer", .cpu_ns = cpu_ns}};
    interval.links = {{.stage = "logger", .puts = 1}};
    interval.gpus = {{.utilization_pct = weighted(cpu_ns > 0 || second <= 10 ? 100 : 0, 1)}};
  };
}

TEST_CASE("a loop that makes no step hangs, at full use of its GPU and with a logger that goes on") {
  const Phase phase = GENERATE(Phase::backward_exchange, Phase::input, Phase::other);
  CHECK(trips_at("hang=60s", 1000, training(phase, kSecond)) == 70);
  CHECK_FALSE(trips_at("idle-gpu=60s", 1000, training(phase, kSecond)));
}

TEST_CASE(
    "an evaluation, checkpoint or compile is no hang while it works, and has ten times as long while it does not") {
  const Phase phase = GENERATE(Phase::evaluation, Phase::checkpoint, Phase::compile, Phase::recompile);
  CHECK_FALSE(trips_at("hang=60s", 5000, training(phase, kSecond)));
  CHECK(trips_at("hang=60s", 5000, training(phase, 0)) == 611);
}

TEST_CASE("what comes after the last step is no hang") {
  CHECK_FALSE(trips_at("hang=60s", 500, training(Phase::other, 0, 10)));
}

TEST_CASE("a GPU that idles trips its rule, and one that cannot be read does not") {
  CHECK(trips_at("idle-gpu=1m", 500, training(Phase::input, 0)) == 70);
  CHECK_FALSE(trips_at("idle-gpu=1m", 500, [](Totals& interval, int second) {
    interval.gpus = {{.utilization_pct = weighted(second < 5 ? std::optional(0) : std::nullopt, 1)}};
  }));
}

}  // namespace
}  // namespace stallwatch
