#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <cmath>
#include <random>

#include "inference/bench/search.hpp"

using namespace stallwatch;
using namespace stallwatch::inference;

namespace {

// A run has a fixed cost, work that partly shares out over threads, and slows once its batch outgrows the cache.
struct SimulatedMachine {
  explicit SimulatedMachine(unsigned seed) {
    std::mt19937 random(seed);
    const auto between = [&](double low, double high) {
      return std::exp(std::uniform_real_distribution(std::log(low), std::log(high))(random));
    };
    cores = std::int64_t{2} << (seed % 4);
    fixed_ns = between(1e4, 3e6);
    item_ns = between(1e4, 3e6);
    serial_share = between(0.01, 0.7);
    cached_batch = between(2, 300);
  }

  Trial operator()(const SessionConfig& setting, Effort effort) {
    const auto [threads, batch, sessions] =
        std::array{static_cast<double>(setting.threads), static_cast<double>(setting.batch),
                   static_cast<double>(setting.sessions)};
    const double work = item_ns * batch * (1 + (0.2 * std::max(std::log2(batch / cached_batch), 0.0)));
    const double run_ns = (fixed_ns + work) * (serial_share + ((1 - serial_share) / threads)) *
                          std::max(threads * sessions / static_cast<double>(cores), 1.0);
    windows += effort == Effort::quick ? 1 : 3;
    Trial trial{setting};
    trial.per_s = batch * sessions * 1e9 / run_ns;
    trial.p50_ns = trial.p99_ns = static_cast<Nanos>(run_ns);
    if (setting.batch > largest_batch) trial.failure = "out of memory";
    return trial;
  }

  std::optional<Trial> best(SearchSpace space) {
    space.providers = {"CPUExecutionProvider"};
    space.cores = space.most_sessions = cores;
    windows = 0;
    const SearchResult searched = search(space, std::ref(*this));
    return searched.best.transform([&](std::size_t index) { return searched.trials[index]; });
  }

  std::int64_t cores;
  double fixed_ns;
  double item_ns;
  double serial_share;
  double cached_batch;
  std::int64_t largest_batch = INT64_MAX;
  int windows = 0;
};

}  // namespace

TEST_CASE("the search comes within 5% of the grid in far fewer windows") {
  SimulatedMachine machine(GENERATE(range(0U, 60U)));
  const Trial grid = machine.best({.is_grid = true}).value();
  const int grid_windows = machine.windows;
  CHECK(machine.best({}).value().per_s >= 0.95 * grid.per_s);
  CHECK(machine.windows * 4 < grid_windows);
}

TEST_CASE("under a latency limit the search keeps it and stays near the grid") {
  SimulatedMachine machine(GENERATE(range(0U, 60U)));
  const auto limit = static_cast<Nanos>(machine.fixed_ns + (machine.item_ns * GENERATE(1.2, 6.0)));
  const Trial found = machine.best({.max_latency_ns = limit}).value();
  CHECK(found.p99_ns <= limit);
  CHECK(found.per_s >= 0.9 * machine.best({.max_latency_ns = limit, .is_grid = true}).value().per_s);
  CHECK_FALSE(machine.best({.max_latency_ns = 1}));
}

TEST_CASE("the search keeps what it is given, and passes over settings that fail") {
  SimulatedMachine machine(1);
  machine.fixed_ns = 1e7;
  machine.largest_batch = 8;
  const Trial found = machine.best({.threads = 3, .sessions = 1}).value();
  CHECK(std::tuple(found.threads, found.sessions, found.batch) == std::tuple(3, 1, 8));
}
