#include "replay/worker_restarts.hpp"

#include <cmath>
#include <ranges>

#include "events/phase.hpp"

namespace stallwatch::replay {
namespace {

// This is for forked workers. The fixed part is their set-up, their slow first batches and their shutdown. Each fork
// then copies the page tables of the whole process.
double restart_s(const Workload& workload, int workers) {
  constexpr double kEachEpochS = 0.03;
  constexpr double kEachWorkerS = 0.0035;
  constexpr double kEachWorkerAndGibS = 0.011;
  return workers > 0 ? kEachEpochS + (workers * (kEachWorkerS + (kEachWorkerAndGibS * workload.process_gib))) : 0;
}

// After a fork, the first touch of each page copies it and each connection is new, so the first tasks are slow. This
// brings the ops that `is_affected` picks in those tasks down to the mean of the other tasks.
void level_first_tasks(WorkerPool& pool, const std::vector<bool>& is_first, const auto& is_affected) {
  std::array<double, 2> seconds{};
  std::array<double, 2> tasks{};
  for (const auto& [task, first] : std::views::zip(pool.tasks, is_first)) {
    ++tasks[first ? 1 : 0];
    for (const Op& op : task.ops) seconds[first ? 1 : 0] += is_affected(op) ? op.alone_s() : 0;
  }
  if (tasks[0] == 0 || seconds[1] == 0) return;
  const double factor = std::min((seconds[0] / tasks[0]) / (seconds[1] / tasks[1]), 1.0);
  for (const auto& [task, first] : std::views::zip(pool.tasks, is_first)) {
    for (Op& op : task.ops) op.scale(first && is_affected(op) ? factor : 1);
  }
}

}  // namespace

void set_restart_cost(Workload& workload, WorkerPool& loop, int recorded, int workers) {
  const NameId worker_start = workload.id_of(name_of(Phase::worker_start));
  if (recorded > 0) {
    const double factor = restart_s(workload, workers) / restart_s(workload, recorded);
    for_each_op(loop, [&](Op& op) {
      if (op.part != worker_start) return;
      workload.estimated_s += workers > 0 ? op.alone_s() * std::abs(factor - 1) : 0;
      op.scale(factor);
    });
    return;
  }
  const Op restart{.stage = workload.id_of(kTrainer), .part = worker_start, .wait_s = restart_s(workload, workers)};
  for (Task& task : loop.tasks) {
    const auto epoch = std::ranges::find(task.ops, OpKind::epoch, &Op::kind);
    if (epoch == task.ops.end()) continue;
    task.ops.insert(epoch, restart);
    workload.estimated_s += restart.wait_s;
  }
}

void remove_worker_restarts(Workload& workload) {
  const NameId worker_start = workload.id_of(name_of(Phase::worker_start));
  const auto workers = std::ranges::find_if(
      workload.worker_pools, [](const WorkerPool& pool) { return pool.serves(kLoader) && !pool.serves(kTrainer); });
  if (workers == workload.worker_pools.end()) return;
  const auto is_a_step = [&](const Op& op) {
    return op.kind == OpKind::get ||
           std::ranges::any_of(std::array{Phase::input, Phase::forward, Phase::backward, Phase::optimizer},
                               [&](Phase phase) { return op.part == workload.id_of(name_of(phase)); });
  };
  for (WorkerPool& pool : workload.worker_pools) {
    const bool trains = pool.serves(kTrainer);
    std::vector<bool> is_first;
    // The loop takes one first batch from each worker.
    for (int left = 0; Task& task : pool.tasks) {
      if (std::erase_if(task.ops, [&](const Op& op) { return op.part == worker_start; }) > 0)
        left = trains ? workers->replicas : 1;
      is_first.push_back(left-- > 0);
    }
    level_first_tasks(pool, is_first, [&](const Op& op) { return !trains || is_a_step(op); });
  }
}

}  // namespace stallwatch::replay
