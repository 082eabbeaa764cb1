// The engine against closed-form results of queueing theory, and against bounds on random graphs.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <functional>
#include <random>

#include "replay/apply.hpp"
#include "replay/demand.hpp"
#include "replay/engine.hpp"
#include "replay/extract/channels.hpp"
#include "replay/extract/costs.hpp"
#include "replay/extract/patterns.hpp"

using namespace stallwatch::replay;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinRel;

namespace {

using Ops = std::vector<Op>;

Op sleeps(double seconds) { return {.wait_s = seconds}; }
Op computes(double seconds, double width = 1) { return {.cpu_s = seconds, .width = width}; }
Op on(OpKind kind, std::uint32_t target = 0, std::uint32_t count = 1) {
  return {.kind = kind, .target = target, .count = count};
}

struct Job {
  explicit Job(std::size_t count, std::vector<Channel> channels = {})
      : items(count), workload{.channels = std::move(channels), .cores = 64, .length_s = 1} {}

  WorkerPool& add(const std::string& name, const std::function<Ops()>& make, int replicas = 1) {
    WorkerPool worker_pool{.stages = {name}, .replicas = replicas, .needed = items, .has_items = true};
    const auto id = workload.names.emplace(name, workload.names.size() + 1).first->second;
    for (std::size_t item = 0; item < items; ++item) worker_pool.tasks.push_back({.ops = make()});
    for_each_op(worker_pool, [&](Op& op) { op.stage = op.stage != 0 ? op.stage : id; });
    return workload.worker_pools.emplace_back(std::move(worker_pool));
  }
  WorkerPool& add(const std::string& name, const Ops& ops, int replicas = 1) {
    return add(name, [&] { return ops; }, replicas);
  }

  double exponential(double mean) { return -mean * std::log((static_cast<double>(chance()) + 1) / 4294967297.0); }

  [[nodiscard]] double rate(const std::vector<std::string>& changes = {}) const {
    Vocabulary vocabulary{.channels = {"a->b"}, .has_gpu = true};
    for (const auto& [name, id] : workload.names) vocabulary.stages.push_back(name);
    const auto changed =
        apply_changes(workload, changes.empty() ? std::vector<Change>{} : parse_changes(changes, vocabulary));
    REQUIRE(changed);
    const Outcome outcome = simulate(*changed);
    REQUIRE_FALSE(outcome.is_stuck);
    return static_cast<double>(items) / outcome.time_s;
  }

  std::size_t items;
  Workload workload;
  std::mt19937 chance{7};
};

auto is_about(double value, double tolerance = 0.02) { return WithinRel(value, tolerance); }

}  // namespace

TEST_CASE("two exponential stages with room for B between them make (B + 2) / (B + 3)") {
  const int room = GENERATE(1, 4, 16);
  Job job(20'000, {{.capacity = room}});
  job.add("a", [&] { return Ops{sleeps(job.exponential(1)), on(OpKind::put)}; });
  job.add("b", [&] { return Ops{on(OpKind::get), sleeps(job.exponential(1))}; });
  CHECK_THAT(job.rate(), is_about((room + 2.0) / (room + 3)));
}

TEST_CASE("N tokens in a loop of three exponential stages make N / (N + 2)") {
  const int tokens = GENERATE(1, 2, 6);
  Job job(20'000, {{.depth = tokens}, {}, {}});
  for (const std::uint32_t at : {0U, 1U, 2U})
    job.add(std::to_string(at),
            [&] { return Ops{on(OpKind::get, at), sleeps(job.exponential(1)), on(OpKind::put, (at + 1) % 3)}; });
  CHECK_THAT(job.rate(), is_about(tokens / (tokens + 2.0)));
}

TEST_CASE("a channel that drops loses what M/M/1/K does") {
  constexpr double kLoad = 1.25;
  Job job(40'000, {{.capacity = 2}});
  job.add("a", [&] { return Ops{sleeps(job.exponential(1 / kLoad)), on(OpKind::try_put)}; }).needed = 0;
  job.items = 20'000;
  job.add("b", [&] { return Ops{on(OpKind::get), sleeps(job.exponential(1))}; });
  CHECK_THAT(job.rate(), is_about(kLoad * (1 - ((1 - kLoad) * std::pow(kLoad, 3) / (1 - std::pow(kLoad, 4))))));
}

TEST_CASE("three threads at a lock, or at one core, are the machine repairman") {
  constexpr double kIdle = 1.0 / (1 + 3 + 6 + 6);
  Job locked(20'000);
  locked.add(
      "a",
      [&] {
        return Ops{sleeps(locked.exponential(1)), on(OpKind::lock), sleeps(locked.exponential(1)), on(OpKind::unlock)};
      },
      3);
  CHECK_THAT(locked.rate(), is_about(1 - kIdle));
  CHECK_THAT(locked.rate({"without=lock"}), is_about(1.5));

  // Under processor sharing only the mean of the work matters.
  Job shared(20'000);
  shared.add("a", [&] { return Ops{sleeps(shared.exponential(1)), computes(1)}; }, 3);
  CHECK_THAT(shared.rate({"cores=1"}), is_about(1 - kIdle));
}

TEST_CASE("ranks that meet take the longest of their times") {
  Job job(10'000);
  for (const char* rank : {"a", "b", "c"}) {
    std::uint32_t step = 0;
    job.add(rank, [&] {
      return Ops{sleeps(job.exponential(1)), {.kind = OpKind::barrier, .target = step++, .count = 3, .wait_s = 0.5}};
    });
  }
  constexpr double kLongestOfThree = 1 + (1.0 / 2) + (1.0 / 3);
  CHECK_THAT(job.rate(), is_about(1 / (kLongestOfThree + 0.5)));
  CHECK_THAT(job.rate({"without=communication"}), is_about(1 / kLongestOfThree));
}

TEST_CASE("threads share the GIL, cores and a quota") {
  Job job(2000);
  job.add("a", {{.gil_s = 0.012}}, 4).has_gil = true;
  CHECK_THAT(job.rate(), is_about(1 / 0.012));
  CHECK_THAT(job.rate({"without=gil", "cores=3"}), is_about(3 / 0.012));
  job.workload.quota = 0.5;
  CHECK_THAT(job.rate({"without=gil"}), is_about(0.5 / 0.012));
}

TEST_CASE("a thread that sleeps pays a switch interval to get the GIL back") {
  Job job(200);
  job.add("a", {sleeps(0.001)}).has_gil = true;
  WorkerPool& hog = job.add("hog", {{.gil_s = 1}});
  hog.has_gil = true;
  hog.needed = 0;
  CHECK_THAT(job.rate(), is_about(1 / 0.006));
}

TEST_CASE("a GIL that takes a wake-up to change hands costs that much each time") {
  Job job(200);
  job.add("a", {{.gil_s = 0.003}, sleeps(1e-6)}, 2).has_gil = true;
  job.workload.wake_s = 0.001;
  CHECK_THAT(job.rate(), is_about(1 / 0.003));
  job.workload.lateness = 1;
  CHECK_THAT(job.rate(), is_about(1 / 0.004));
}

TEST_CASE("the busiest stage may keep its core while the others share the rest") {
  Job job(100);
  job.add("busy", {computes(1)});
  job.add("light", {computes(0.9)}, 2);
  job.workload.cores = 2;
  // Shared equally, all three run at two thirds until the light ones are done.
  CHECK_THAT(job.rate(), is_about(100 / (67.5 + 55)));
  job.workload.stickiness = 1;
  CHECK_THAT(job.rate(), is_about(1));
  CHECK_THAT(job.rate({"cores=1"}), is_about(1 / 1.9));
}

TEST_CASE("a device works while the host does, unless the host waits for it") {
  Job job(500);
  job.add("host", {computes(0.002), {.kind = OpKind::launch, .wait_s = 0.006}, computes(0.001), on(OpKind::sync)});
  CHECK_THAT(job.rate(), is_about(1 / 0.008));
  CHECK_THAT(job.rate({"without=device_sync"}), is_about(1 / 0.006));
  CHECK_THAT(job.rate({"gpu.speed=2"}), is_about(1 / 0.005));
  CHECK_THAT(job.rate({"gpu.speed=100"}), is_about(1 / 0.003));
}

TEST_CASE("a loader leaves the loop for workers, which start again in each epoch") {
  Job job(1000);
  job.workload.names["loader"] = 9;
  WorkerPool& loop = job.add("trainer", {{.stage = 9, .cpu_s = 0.03}, computes(0.01)});
  loop.stages.emplace_back("loader");
  CHECK_THAT(job.rate(), is_about(25));
  // Sending a batch takes 1.45 ms on each side.
  CHECK_THAT(job.rate({"loader.replicas=2"}), is_about(2 / 0.03145));
  CHECK_THAT(job.rate({"loader.replicas=8"}), is_about(1 / 0.0115));
  CHECK_THAT(job.rate({"loader.replicas=2", "cores=1"}), is_about(1 / 0.0429));
  CHECK_THAT(job.rate({"loader.replicas=16", "cores=2"}), is_about(2 / 0.0429));
  for (std::size_t step = 0; step < job.items; step += 8)
    loop.tasks[step].ops.insert(loop.tasks[step].ops.begin(), on(OpKind::epoch));
  constexpr double kEpochS = 0.03145 + (8 * 0.01145);
  CHECK_THAT(job.rate({"loader.replicas=8", "without=worker_restart"}), is_about(8 / kEpochS));
  CHECK_THAT(job.rate({"loader.replicas=8"}), is_about(8 / (kEpochS + 0.058)));
  job.workload.process_gib = 4;
  CHECK(job.rate({"loader.replicas=8"}) < 0.5 * 8 / (kEpochS + 0.058));
}

TEST_CASE("a library's pool follows the cores, as far as its operators are large") {
  const auto speedup = [](double gil_s, int threads, bool follows_cores, const std::string& change) {
    Job job(100);
    job.workload.names["forward"] = 9;
    job.workload.cores = threads;
    WorkerPool& loop =
        job.add("trainer", {{.part = 9, .gil_s = gil_s, .cpu_s = 0.01 * threads, .width = 1.0 * threads}});
    loop.library_threads = threads;
    loop.library_follows_cores = follows_cores;
    return job.rate({change}) / job.rate();
  };
  const double doubled = speedup(0, 1, true, "cores=2");
  CHECK((doubled > 1.5 && doubled < 2));
  CHECK_THAT(speedup(0, 2, true, "cores=1"), is_about(1 / doubled));
  CHECK(speedup(0, 2, true, "cores=4") < doubled);
  CHECK_THAT(speedup(0.01, 1, true, "cores=2"), is_about(1));
  CHECK_THAT(speedup(0, 1, false, "cores=2"), is_about(1));
  CHECK_THAT(speedup(0, 2, false, "cores=1"), is_about(0.5));
}

TEST_CASE("a wait for the GIL is kept if no other thread of the replay could cause it") {
  const auto replayed_s = [](Gil holders) {
    Track track{.end = stallwatch::kSecond, .operations = {{.end = stallwatch::kSecond, .op = {.cpu_s = 0.9}}}};
    auto& samples = track.samples[{}].counts;
    samples[static_cast<std::size_t>(stallwatch::Activity::native)] = 98;
    samples[static_cast<std::size_t>(stallwatch::Activity::gil)] = 2;
    split_costs(std::array{&track}, {}, holders);
    CHECK_THAT(track.unexplained_s, WithinRel(holders == Gil::own ? 0.02 : 0, 1e-6));
    return track.operations.front().op.alone_s();
  };
  CHECK_THAT(replayed_s(Gil::own), WithinRel(1.0, 1e-6));
  CHECK_THAT(replayed_s(Gil::shared), WithinRel(0.9, 1e-6));
  CHECK_THAT(replayed_s(Gil::none), WithinRel(0.9, 1e-6));
}

TEST_CASE("a slow producer's brief waits do not make its channel full") {
  using namespace stallwatch;
  const auto depth_with_waits_of = [](Nanos wait) {
    Track producer;
    Track consumer;
    for (Nanos at = 0; at < kSecond; at += 50 * kMillisecond) {
      producer.operations.push_back({.begin = at, .end = at, .op = {.kind = OpKind::put, .target = 1}});
      producer.waits.push_back({.begin = at, .end = at + wait, .reason = WaitReason::put, .subject = 1});
      consumer.operations.push_back({.begin = at + wait, .end = at + wait, .op = {.kind = OpKind::get, .target = 1}});
    }
    ReplayConfig config;
    config.channels[1] = {.capacity = 2};
    Workload workload;
    number_channels(std::array{&producer, &consumer}, config, workload);
    return workload.channels.front().depth;
  };
  CHECK(depth_with_waits_of(2 * kMillisecond) == 0);
  CHECK(depth_with_waits_of(20 * kMillisecond) == 1);
}

TEST_CASE("fifty items tell a clock from fixed sleeps") {
  using namespace stallwatch;
  std::mt19937 chance(1);
  const auto share_called_paced = [&](bool has_a_clock) {
    constexpr int kRuns = 1000;
    constexpr Nanos kPeriod = 20 * kMillisecond;
    std::normal_distribution<double> delay(0, 1e5);
    double paced = 0;
    for (int run = 0; run < kRuns; ++run) {
      Track track;
      for (int item = 0; item < 50; ++item) {
        const Nanos end = (has_a_clock ? item * kPeriod : track.end) + kPeriod + std::llround(delay(chance));
        track.operations.push_back({.begin = track.end, .end = end, .op = {.wait_s = 0.02}, .ends_item = true});
        track.end = end;
      }
      find_pace(track, {.from = 0, .to = track.end});
      paced += has(track, OpKind::pace) ? 1 : 0;
    }
    return paced / kRuns;
  };
  CHECK(share_called_paced(true) > 0.9);
  CHECK(share_called_paced(false) < 0.015);
}

TEST_CASE("too little room on a bypass is a deadlock, not a speed") {
  Job job(400, {{.name = "a->b", .capacity = 8}, {}});
  job.add("a", {sleeps(1), on(OpKind::put, 0), on(OpKind::put, 1)});
  job.items = 100;
  job.add("b", {on(OpKind::get, 1, 4), on(OpKind::get, 0, 4)});
  CHECK_THAT(job.rate(), is_about(0.25));
  job.workload.channels[0].capacity = 2;
  CHECK(simulate(job.workload).is_stuck);
}

TEST_CASE("no replay of a random pipeline beats its busiest resource, or takes longer than all its work in turn") {
  const auto seed = GENERATE(range(0U, 60U));
  CAPTURE(seed);
  Job job(300);
  job.chance.seed(seed);
  const auto pick = [&](unsigned count) { return static_cast<int>(job.chance() % count); };
  const auto stages = static_cast<std::uint32_t>(2 + pick(4));
  double in_turn_s = 0;
  for (std::uint32_t at = 0; at < stages; ++at) {
    job.workload.channels.push_back({.capacity = 1 + pick(8)});
    const int kind = pick(5);
    const double mean = 0.001 * (1 + pick(9));
    const auto make = [&] {
      const double seconds = job.exponential(mean);
      in_turn_s += seconds;
      Ops ops{kind == 0 ? sleeps(seconds) : kind == 1 ? Op{.gil_s = seconds} : computes(seconds, kind == 2 ? 3 : 1)};
      if (kind == 4) ops = {on(OpKind::lock), ops[0], on(OpKind::unlock)};
      if (at > 0) ops.insert(ops.begin(), on(OpKind::get, at - 1));
      if (at + 1 < stages) ops.push_back(on(OpKind::put, at));
      return ops;
    };
    job.add(std::to_string(at), make, 1 + pick(3)).has_gil = true;
  }
  job.workload.cores = 1 + pick(4);
  double bound_s = 0;
  for (const auto& [resource, seconds] : measure_demands(job.workload)) bound_s = std::max(bound_s, seconds);
  const Outcome outcome = simulate(job.workload);
  CHECK_FALSE(outcome.is_stuck);
  CHECK(outcome.end_s >= bound_s * (1 - 1e-9));
  CHECK(outcome.end_s <= in_turn_s * (1 + 1e-9));
  CHECK(outcome.time_s == simulate(job.workload).time_s);
}

TEST_CASE("changes read as people type them") {
  const Vocabulary vocabulary{
      .stages = {"Decode", "job.py:3", "my stage"}, .parts = {"load", "Decode"}, .channels = {"a:0 → b:1"}};
  const auto read = [&](const std::string& typed) {
    std::string texts;
    for (const Change& change : parse_changes({typed}, vocabulary)) texts += change.text() + ';';
    return texts;
  };
  CHECK(read(" decode.Speed = 2x ") == "Decode.speed=2;");
  CHECK(read("job.py:3.replicas=4 my stage.speed=1.5") == "job.py:3.replicas=4;my stage.speed=1.5;");
  CHECK(read("a:0 → b:1.capacity=1e3") == "a:0 → b:1.capacity=1000;");
  CHECK(read("overlap=load, decode") == "overlap=load,Decode;");
  CHECK_THROWS_WITH(read("decoder.speed=2"), ContainsSubstring("Decode, job.py:3, my stage, load"));
  CHECK_THROWS_WITH(read("cores=2 cores=4"), ContainsSubstring("the same thing"));
  for (const char* nonsense :
       {"", "=", "cores", "cores=1.5", "decode.speed=0", "decode.speed=nan", "decode.speed=1,5", "decode.replicas=0",
        "load.replicas=2", "gpu.speed=2", "overlap=load", "overlap=load,load", "without=luck", ".speed=2"})
    CHECK_THROWS(read(nonsense));
}
