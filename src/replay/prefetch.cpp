#include "replay/prefetch.hpp"

#include <optional>
#include <ranges>
#include <utility>

#include "events/phase.hpp"
#include "replay/worker_restarts.hpp"

namespace stallwatch::replay {
namespace {

constexpr std::int64_t kPrefetch = 2;  // This is torch's default, and a prefetching thread gets the same.

// Estimates the time to receive a batch from a worker, which a run with no workers cannot show. Each tensor's file
// descriptor takes a connection.
double transfer_s(const Workload& workload) {
  return 0.00015 + (0.00065 * static_cast<double>(workload.tensors_per_batch.value_or(2)));
}

std::uint32_t add_channel(Workload& workload, Channel channel) {
  workload.channels.push_back(std::move(channel));
  return static_cast<std::uint32_t>(workload.channels.size() - 1);
}

// Returns the channel of batches if this pool is a DataLoader's workers.
std::optional<std::uint32_t> batches_of(const WorkerPool& worker_pool) {
  std::optional<std::uint32_t> channel;
  if (worker_pool.stages != std::vector<std::string>{kLoader} || !worker_pool.has_own_processes) return channel;
  for_each_op(worker_pool, [&](const Op& op) { channel = op.kind == OpKind::put ? op.target : channel; });
  return channel;
}

WorkerPool* consumer_of(Workload& workload, std::uint32_t channel) {
  const auto found = std::ranges::find_if(workload.worker_pools, [&](const WorkerPool& worker_pool) {
    return worker_pool.has([&](const Op& op) { return op.kind == OpKind::get && op.target == channel; });
  });
  return found != workload.worker_pools.end() ? &*found : nullptr;
}

// Moves the loader out of the loop in that pool, to worker processes.
void add_first_workers(Workload& workload, std::size_t loop, int workers) {
  WorkerPool& made = move_to_prefetch_threads(workload, loop, kLoader);
  made.replicas = workers;
  made.has_own_processes = true;
  made.process = -made.process;
  workload.channels.back().capacity = kPrefetch * workers;
  for_each_op(made, [](Op& op) { op.width = 1; });  // torch gives each worker one thread.
  // Sending a batch takes a core on both sides, which matters once the workers keep all cores busy.
  const auto is_a_batch = [&](const Op& op) { return op.is_on_channel() && op.target + 1 == workload.channels.size(); };
  for (const auto& [pool, stage] : {std::pair{&made, kLoader}, std::pair{&workload.worker_pools[loop], kTrainer}}) {
    for (Task& task : pool->tasks) {
      const auto batch = std::ranges::find_if(task.ops, is_a_batch);
      if (batch == task.ops.end()) continue;
      task.ops.insert(pool == &made ? batch : batch + 1,
                      {.stage = workload.id_of(stage), .cpu_s = transfer_s(workload)});
      if (pool != &made) workload.estimated_s += transfer_s(workload);
    }
  }
}

void load_in_the_loop(Workload& workload, WorkerPool& workers, std::uint32_t batches) {
  const NameId worker_start = workload.id_of(name_of(Phase::worker_start));
  std::size_t next = 0;
  for (WorkerPool& worker_pool : workload.worker_pools) {
    for (Task& task : worker_pool.tasks) {
      for (const Op& op : std::exchange(task.ops, {})) {
        if (op.kind != OpKind::get || op.target != batches) {
          task.ops.push_back(op);
          continue;
        }
        // The workers' start-up and their work between batches go away with them.
        for (const Op& piece : workers.tasks[next++ % workers.tasks.size()].ops) {
          if (piece.kind == OpKind::work && piece.part != kNoName && piece.part != worker_start)
            task.ops.push_back(piece);
        }
        if (!worker_pool.serves(kLoader)) worker_pool.stages.emplace_back(kLoader);
      }
    }
  }
  workers.tasks.clear();
  workers.needed = 0;
}

void gate_epochs(Workload& workload, WorkerPool& workers, std::uint32_t batches) {
  const auto is_a_batch = [&](const Op& op) { return op.kind == OpKind::get && op.target == batches; };
  WorkerPool* loop = consumer_of(workload, batches);
  if (loop == nullptr || !loop->has([](const Op& op) { return op.kind == OpKind::epoch; })) return;
  const std::uint32_t gate = add_channel(workload, {.depth = -workload.channels[batches].depth});
  Op* epoch = nullptr;
  for_each_op(*loop, [&](Op& op) {
    if (op.kind == OpKind::epoch) epoch = &(op = {.kind = OpKind::put, .target = gate, .count = 0});
    if (is_a_batch(op) && epoch != nullptr) ++epoch->count;
    if (is_a_batch(op) && epoch == nullptr) ++workload.channels[gate].depth;
  });
  if (epoch != nullptr) epoch->count += static_cast<std::uint32_t>(workers.tasks.size());
  workload.channels[gate].depth = std::max<std::int64_t>(workload.channels[gate].depth, 0);
  for (Task& task : workers.tasks) {
    if (std::ranges::contains(task.ops, OpKind::put, &Op::kind))
      task.ops.insert(task.ops.begin(), {.kind = OpKind::get, .target = gate});
  }
}

void split_out_shares(WorkerPool& worker_pool, NameId function, const Shares& shares) {
  const auto [loader, phase, gil, cpu, wait] = shares;
  for (Task& task : worker_pool.tasks) {
    for (Op op : std::exchange(task.ops, {})) {
      if (op.kind == OpKind::work && op.part == phase && (loader == kNoName || op.stage == loader)) {
        Op& own = task.ops.emplace_back(op);
        own.part = function;
        op.gil_s -= own.gil_s *= gil;
        op.cpu_s -= own.cpu_s *= cpu;
        op.wait_s -= own.wait_s *= wait;
      }
      task.ops.push_back(op);
    }
  }
  const auto keep_to_the_rest = [](double& share, double gone) {
    share = gone < 1 ? std::min(share / (1 - gone), 1.0) : 0;
  };
  for (Shares& other : worker_pool.functions | std::views::values) {
    if (other.loader != loader || other.phase != phase) continue;
    keep_to_the_rest(other.gil, gil);
    keep_to_the_rest(other.cpu, cpu);
    keep_to_the_rest(other.wait, wait);
  }
}

}  // namespace

void split_out_function(WorkerPool& worker_pool, NameId function) {
  while (const auto found = worker_pool.functions.extract(function))
    split_out_shares(worker_pool, function, found.mapped());
}

WorkerPool& move_to_prefetch_threads(Workload& workload, std::size_t worker_pool, const std::string& name) {
  const NameId id = workload.names.at(name);
  WorkerPool& from = workload.worker_pools[worker_pool];
  const std::uint32_t channel = add_channel(workload, {.capacity = kPrefetch * from.replicas});
  WorkerPool ahead{.stages = {name},
                   .replicas = from.replicas,
                   .process = from.process,
                   .has_gil = from.has_gil,
                   .has_own_processes = from.has_own_processes,
                   .has_items = true};
  for (Task& task : from.tasks) {
    Task moved{.ended_s = task.ended_s};
    for (Op op : std::exchange(task.ops, {})) {
      const bool moves = op.kind == OpKind::work && (op.stage == id || op.part == id);
      if (!moves || moved.ops.empty()) task.ops.push_back(moves ? Op{.kind = OpKind::get, .target = channel} : op);
      op.stage = id;
      if (moves) moved.ops.push_back(op);
    }
    if (moved.ops.empty()) continue;
    moved.ops.push_back({.kind = OpKind::put, .target = channel});
    ahead.tasks.push_back(std::move(moved));
  }
  ahead.needed = from.needed > 0 ? ahead.tasks.size() : 0;
  if (from.stages.size() > 1) std::erase(from.stages, name);
  return workload.worker_pools.emplace_back(std::move(ahead));
}

void set_workers(Workload& workload, int workers, bool are_persistent) {
  for (std::size_t at = 0, known = workload.worker_pools.size(); at < known; ++at) {
    WorkerPool& worker_pool = workload.worker_pools[at];
    if (!worker_pool.serves(kLoader)) continue;
    if (worker_pool.stages.size() > 1) {
      if (workers == 0) continue;
      add_first_workers(workload, at, workers);
      if (!are_persistent) set_restart_cost(workload, workload.worker_pools[at], 0, workers);
      continue;
    }
    const auto batches = batches_of(worker_pool);
    if (WorkerPool* loop = batches ? consumer_of(workload, *batches) : nullptr; loop != nullptr && !are_persistent)
      set_restart_cost(workload, *loop, worker_pool.replicas, workers);
    if (batches && workers == 0) {
      load_in_the_loop(workload, worker_pool, *batches);
      continue;
    }
    if (batches && workload.channels[*batches].capacity != kUnbounded)
      workload.channels[*batches].capacity = workload.channels[*batches].capacity * workers / worker_pool.replicas;
    worker_pool.replicas = std::max(workers, 1);
  }
}

bool set_prefetch_factor(Workload& workload, int batches_per_worker) {
  bool has_found = false;
  for (const WorkerPool& worker_pool : workload.worker_pools) {
    const auto batches = batches_of(worker_pool);
    if (batches) workload.channels[*batches].capacity = std::int64_t{batches_per_worker} * worker_pool.replicas;
    has_found = has_found || batches;
  }
  return has_found;
}

void limit_prefetching(Workload& workload) {
  for (WorkerPool& worker_pool : workload.worker_pools) {
    const auto batches = batches_of(worker_pool);
    if (!batches) continue;
    Channel& channel = workload.channels[*batches];
    channel.capacity = std::max<std::int64_t>(channel.capacity - worker_pool.replicas, 1);
    channel.depth = std::min(channel.depth, channel.capacity);
    gate_epochs(workload, worker_pool, *batches);
  }
}

}  // namespace stallwatch::replay
