#include <cmath>
#include <random>

#include "analysis/analyze.hpp"
#include "analysis/facts/metrics.hpp"
#include "runs/joining.hpp"
#include "steps/phase_tracker.hpp"
#include "support.hpp"
#include "timeline/hosts.hpp"
#include "timeline/step_meter.hpp"

namespace stallwatch::testing {
namespace {

using steps::BatchUse;
using steps::ModelCall;

// Passes the job's events straight to the recorder's meter.
struct Wire : steps::Host {
  static inline Nanos time = 0;
  static inline StepMeter meter;

  static Nanos now() { return time; }
  static void enter(Phase phase) {
    meter.add({.time = time, .kind = Kind::phase, .subject = static_cast<std::uint32_t>(phase)});
  }
  static void move(Phase from, Phase to, Nanos moved) {
    meter.add({.time = time,
               .kind = Kind::rephase,
               .subject = static_cast<std::uint32_t>(index_of(from) | (index_of(to) << 8)),
               .arg = static_cast<std::uint32_t>(moved / kMicrosecond)});
  }
};

constexpr ModelCall kTraining{.with_gradients = true, .is_of_the_trained_model = true};
constexpr ModelCall kOtherWithoutGradients{.in_training_mode = false};

struct Script {
  Script() {
    Wire::time = 0;
    Wire::meter = {};
    phases.begin(false);
  }
  static void pass(std::int64_t ms) { Wire::time += ms * kMillisecond; }
  void fetch(std::int64_t ms, BatchUse use = BatchUse::unknown) {
    phases.fetch(Phase::input, use);
    pass(ms);
    phases.leave(Phase::input);
  }
  void call(std::int64_t ms, ModelCall kind) {
    phases.call_model(kind);
    pass(ms);
    phases.return_from_model();
  }
  void within(Phase scope, std::int64_t ms) {
    phases.enter(scope);
    pass(ms);
    phases.leave(scope);
  }
  void learn() {
    call(10, kTraining);
    within(Phase::backward, 20);
    within(Phase::optimizer, 5);
    phases.end_step();
    Wire::meter.add({.time = Wire::time, .kind = Kind::step, .arg = 4});
  }
  static RankTotals totals() { return Wire::meter.close(Wire::time).value_or(RankTotals{}); }

  Wire wire;
  steps::PhaseTracker<Wire> phases{wire};
};

std::int64_t ms_in(const RankTotals& rank, Phase phase) { return rank.phase_ns[index_of(phase)] / kMillisecond; }

// Ten steps of 100 ms in each second, the first of them ending at `first_step`.
Run host(std::int64_t rank, Nanos first_step, std::int64_t clock_ns) {
  Run run{.start = {.host = "node", .started_at_unix_ns = clock_ns}, .ending = RunEnding{.exit_code = 0}};
  for (std::int64_t second = 1; second <= 12; ++second) {
    RankTotals row;
    row.rank = rank;
    row.position = std::max<std::int64_t>((((second * kSecond) - first_step) / (100 * kMillisecond)) + 1, 0);
    row.steps = row.position > 0 ? 1 : 0;
    row.stepped_at_ns = first_step + ((row.position - 1) * 100 * kMillisecond);
    run.intervals.push_back(
        {.begin_ns = (second - 1) * kSecond, .end_ns = second * kSecond, .covered_ns = kSecond, .ranks = {row}});
  }
  return run;
}

}  // namespace

TEST_CASE("batches that lead to no backward pass were evaluation, with their loading, though nothing said so") {
  Script script;
  for (int epoch = 0; epoch < 2; ++epoch) {
    script.fetch(7);
    script.learn();
    for (int batch = 0; batch < 3; ++batch) {
      script.fetch(100);
      script.call(30, kOtherWithoutGradients);
    }
  }
  script.fetch(7);
  script.learn();
  const RankTotals rank = Script::totals();
  CHECK(ms_in(rank, Phase::evaluation) == 2 * 3 * 130);
  CHECK(ms_in(rank, Phase::input) == 3 * 7);
  CHECK(ms_in(rank, Phase::forward) == 3 * 10);
}

TEST_CASE("a model that runs without gradients in every step is a part of forward") {
  Script script;
  for (int step = 0; step < 3; ++step) {
    script.call(30, kOtherWithoutGradients);
    script.learn();
  }
  Script::totals();
  for (int step = 0; step < 10; ++step) {
    script.call(30, kOtherWithoutGradients);
    script.learn();
  }
  const RankTotals rank = Script::totals();
  CHECK(ms_in(rank, Phase::evaluation) == 0);
  CHECK(ms_in(rank, Phase::forward) == 10 * 40);
}

TEST_CASE("the trained model labelling each batch in eval mode is a part of forward") {
  Script script;
  for (int step = 0; step < 13; ++step) {
    if (step == 3) Script::totals();
    script.fetch(1, BatchUse::training);
    script.call(30, {.in_training_mode = false, .is_of_the_trained_model = true});
    script.learn();
  }
  CHECK(ms_in(Script::totals(), Phase::forward) == 10 * 40);
}

TEST_CASE("a metric that is a module does not make the logging after it forward") {
  Script script;
  for (int step = 0; step < 5; ++step) {
    script.fetch(1, BatchUse::training);
    script.learn();
    script.call(1, {.with_gradients = true});
    Script::pass(50);
  }
  script.fetch(1, BatchUse::training);
  CHECK(ms_in(Script::totals(), Phase::other) == 5 * 51);
}

TEST_CASE("whatever a loop does, its phases add up to its time and none is below zero") {
  std::mt19937 chance(3);
  const auto below = [&](int bound) { return static_cast<int>(chance() % bound); };
  for (int round = 0; round < fuzz_rounds(300); ++round) {
    Script script;
    for (int deed = 0; deed < 60; ++deed) {
      const auto scope = std::array{Phase::backward, Phase::optimizer, Phase::evaluation,     Phase::checkpoint,
                                    Phase::gc,       Phase::compile,   Phase::other_exchange, Phase::forward}[below(8)];
      switch (below(7)) {
        case 0: script.fetch(below(9), static_cast<BatchUse>(below(4))); break;
        case 1: script.call(below(9), {below(2) == 0, below(2) == 0, below(2) == 0}); break;
        case 2: script.phases.enter(scope); break;
        case 3: script.phases.leave(scope); break;
        case 4: script.phases.run_out_of_batches(); break;
        case 5: script.within(scope, below(9)); break;
        default: script.learn(); break;
      }
      Script::pass(below(5));
    }
    const RankTotals rank = Script::totals();
    REQUIRE(std::ranges::fold_left(rank.phase_ns, Nanos{0}, std::plus{}) == Wire::time);
    REQUIRE(std::ranges::min(rank.phase_ns) >= 0);
  }
}

TEST_CASE("hosts are lined up by their steps, whatever their clocks say") {
  CHECK(time_offset(host(0, secs(3.03), 0), host(1, secs(1.25), secs(3600))) == secs(3.03) - secs(1.25));
  CHECK(time_offset(host(0, secs(99), 0), host(1, secs(99), secs(2))) == secs(2));
}

TEST_CASE("a host that failed fails the run that it joined") {
  Run lead = host(0, kSecond, 0);
  Run other = host(1, kSecond, 0);
  other.ending->exit_code = 3;
  merge_secondaries(lead, std::array{SecondaryRun{.run = &other, .offset = 0}});
  CHECK(analyze(lead).run.exit_code == 3);
  CHECK(lead.intervals.back().ranks.size() == 2);
}

TEST_CASE("the usual four metrics are known by any of their spellings, and no others are") {
  for (const char* name : {"loss", "Loss/train", "train_loss", "training-loss", "train_loss_step"})
    CHECK(usual_name(name) == "loss");
  for (const char* name : {"val_loss", "eval/loss", "Loss/Validation", "valid.loss"})
    CHECK(usual_name(name) == "eval_loss");
  for (const char* name : {"LR", "train/learning_rate", "Learning Rate"}) CHECK(usual_name(name) == "lr");
  CHECK(usual_name("train/grad_norm") == "grad_norm");
  for (const char* name : {"box_loss", "val_lr", "loss_scale", "test_loss", "train", ""})
    CHECK(usual_name(name).empty());
}

TEST_CASE("a loss that blows up has diverged; one that spikes, recovers or has no scale has not") {
  const auto diverges = [](const std::vector<double>& values) {
    Run run;
    for (const double value : values) {
      const double finite = std::isfinite(value) ? value : std::nan("");
      const MetricTotals row{.name = "loss",
                             .count = 5,
                             .first = value,
                             .last = value,
                             .min = finite,
                             .max = finite,
                             .last_step = 5 * (std::ssize(run.intervals) + 1)};
      run.intervals.push_back({.covered_ns = 1, .metrics = {row}});
    }
    return analyze(run).verdict.cause == Cause::divergence;
  };
  CHECK(diverges({2, 1, 30, 900}));
  CHECK(diverges({2, 1, INFINITY}));
  CHECK_FALSE(diverges({2, 1, 900, 1}));
  CHECK_FALSE(diverges({2, NAN, 1}));
  CHECK_FALSE(diverges({0.001, -0.2, 5}));
  CHECK_FALSE(diverges({1e-8, 0.01, 0.03}));
}

TEST_CASE("the nodes of one job find the same id, and a job on one node finds none") {
  const auto id = [](const std::vector<std::string>& command, const std::vector<std::string>& environment = {}) {
    return find_joining(command, environment).value_or(Joining{}).id;
  };
  const std::string first = id({"torchrun", "--nnodes=2", "--node_rank=0", "--rdzv_id", "7", "t.py"});
  CHECK(first == id({"torchrun", "--nnodes", "2", "--node-rank=1", "--rdzv-id=7", "t.py"}));
  CHECK(first != id({"torchrun", "--nnodes=2", "--rdzv-id=8", "t.py"}));
  CHECK(id({"torchrun", "--nnodes=1", "--nproc-per-node=8", "t.py"}).empty());
  CHECK(id({"python"}, {"SLURM_JOB_ID=5", "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=4"}) == "slurm-5-0");
  CHECK(find_joining({"python"}, {"SLURM_JOB_ID=5", "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=1"})->is_alone);
}

}  // namespace stallwatch::testing
