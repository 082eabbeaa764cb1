#include "analysis/facts/limit.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/units.hpp"

namespace stallwatch {
namespace {

using Stages = std::vector<const StageReport*>;

constexpr double kNearlyAsBusy = 0.15;
constexpr double kBusyEnough = 0.3;
constexpr double kMostly = 0.5;

Stages stages_where(const PipelineReport& pipeline, const auto& wanted) {
  Stages stages;
  for (const StageReport& stage : pipeline.stages) {
    if (wanted(stage)) stages.push_back(&stage);
  }
  return stages;
}

// Full channels can mislead (a loop, a side channel), but a stage that waits for others is never the limit.
const StageReport* limit_on_channels(const PipelineReport& pipeline) {
  double busiest = kBusyEnough;
  for (const StageReport& stage : pipeline.stages) {
    if (stage.carries_items) busiest = std::max(busiest, stage.time.busy());
  }
  return most_pressed(stages_where(pipeline, [&](const StageReport& stage) {
    return stage.carries_items && stage.time.busy() >= std::max(busiest - kNearlyAsBusy, kBusyEnough);
  }));
}

// Threads that share a name without hooks need not be replicas: one of them may do all the work.
double wants_a_core(const StageReport& stage, const Totals& steady) {
  const double mean = stage.time.computing + stage.time.core_wait + stage.time.gil;
  const StageTotals* totals = find_stage(steady, stage.name);
  if (!stage.sampled || totals == nullptr) return mean;
  return std::max(mean, std::min(ratio(totals->busiest_ns, steady.covered_ns), 1.0));
}

const StageReport* limit_off_channels(const PipelineReport& pipeline, const Totals& steady) {
  const auto computing =
      stages_where(pipeline, [&](const StageReport& stage) { return wants_a_core(stage, steady) >= kMostly; });
  if (!computing.empty()) {
    return std::ranges::max(computing, {}, [&](const StageReport* stage) {
      return wants_a_core(*stage, steady) + (kNearlyAsBusy * std::min(stage->cores_used, 2.0));
    });
  }
  // Of those that wait: a daemon is likely a monitor, one that only waits for a lock is a victim, and a timer does no
  // work.
  const auto waiting = stages_where(pipeline, [](const StageReport& stage) { return stage.time.busy() >= kMostly; });
  return waiting.empty() ? nullptr : std::ranges::max(waiting, {}, [](const StageReport* stage) {
    return std::tuple{!stage->background, stage->time.lock < 0.95, stage->cores_used};
  });
}

}  // namespace

std::optional<Limit> find_limit(const Totals& steady, const PipelineReport& pipeline) {
  const StageReport* stage = limit_on_channels(pipeline);
  const StageReport* alone = limit_off_channels(pipeline, steady);
  // The main thread may do the job itself while others pass heartbeats or log lines.
  const bool main_does_the_job = alone != nullptr && alone->name == "main" && !alone->carries_items &&
                                 wants_a_core(*alone, steady) >= kMostly &&
                                 (stage == nullptr || wants_a_core(*stage, steady) < kMostly);
  if (stage == nullptr || main_does_the_job) stage = alone;
  if (stage == nullptr) return std::nullopt;
  const StageTotals* totals = find_stage(steady, stage->name);
  if (totals == nullptr) return std::nullopt;
  return Limit{.steady = steady, .pipeline = pipeline, .stage = *stage, .totals = *totals};
}

std::optional<double> Limit::cores() const {
  if (!steady.job.cores) return std::nullopt;
  const auto cores = static_cast<double>(*steady.job.cores);
  return steady.job.quota_millicores ? std::min(cores, ratio(*steady.job.quota_millicores, 1000)) : cores;
}

double Limit::cores_used() const {
  return std::ranges::fold_left(pipeline.stages | std::views::transform(&StageReport::cores_used), 0.0, std::plus{});
}

const StageReport* Limit::runner_up() const {
  const auto others =
      stages_where(pipeline, [&](const StageReport& other) { return &other != &stage && other.carries_items; });
  if (!stage.carries_items || others.empty()) return nullptr;
  return std::ranges::max(others, {}, [](const StageReport* other) { return other->time.busy(); });
}

bool Limit::job_fills_the_cores() const {
  constexpr double kNearlyAll = 0.85;
  return steady.job.cores && cores_used() >= kNearlyAll * static_cast<double>(*steady.job.cores);
}

bool Limit::gil_waits_are_for_cores() const {
  double held = 0;
  for (const StageReport& each : pipeline.stages) held += each.gil_share.value_or(0);
  // Other programs, or a hypervisor, may be what fills them.
  const bool lacks_cores =
      job_fills_the_cores() || stage.time.core_wait > std::max(stage.time.computing, stage.time.gil / 2);
  return steady.job.cores == 1 || (lacks_cores && held < kMostly);
}

bool Limit::takes_turns() const {
  const StageReport* next = runner_up();
  if (next == nullptr || stage.time.busy() > 0.8 || next->time.busy() < 0.2 ||
      stage.time.starved + stage.time.blocked < 0.15)
    return false;
  return stage.time.busy() + next->time.busy() < 1.1;
}

bool Limit::fills_the_cores() const {
  constexpr double kNearlyAll = 0.8;
  return cores() && stage.cores_used >= kNearlyAll * *cores();
}

double Limit::room_to_gain() const {
  double floor = 0;
  double others_cores = 0;
  for (const StageReport& other : pipeline.stages) {
    if (&other == &stage) continue;
    // It would no longer queue behind this stage.
    const double busy = other.time.computing + other.time.lock + other.time.outside;
    if (other.carries_items && stage.carries_items) floor = std::max(floor, busy);
    // A pool that spins while its stage has nothing to do needs none of that time.
    others_cores +=
        std::min(other.cores_used, other.time.busy() * static_cast<double>(other.replicas) * cores().value_or(1));
  }
  return std::max(stage.time.busy() - std::max(floor, ratio(others_cores, cores().value_or(0))), 0.0);
}

}  // namespace stallwatch
