#include "replay/apply.hpp"

#include <format>
#include <optional>

#include "events/phase.hpp"
#include "replay/library_threads.hpp"
#include "replay/prefetch.hpp"
#include "replay/worker_restarts.hpp"

namespace stallwatch::replay {
namespace {

using Obstacle = std::optional<std::string>;

auto is_work_of(NameId id) {
  return [id](const Op& op) { return op.kind == OpKind::work && (op.stage == id || op.part == id); };
}

void scale(Workload& workload, double factor, const auto& is_wanted) {
  for (WorkerPool& worker_pool : workload.worker_pools) {
    for_each_op(worker_pool, [&](Op& op) {
      if (is_wanted(op)) op.scale(factor);
    });
  }
}

void scale_named(Workload& workload, const std::string& name, double factor) {
  const NameId id = workload.id_of(name);
  for (WorkerPool& worker_pool : workload.worker_pools) {
    if (!worker_pool.serves(name)) split_out_function(worker_pool, id);
  }
  scale(workload, factor, is_work_of(id));
}

void remove(Workload& workload, OpKind kind) {
  for (WorkerPool& worker_pool : workload.worker_pools) {
    for (Task& task : worker_pool.tasks) std::erase_if(task.ops, [&](const Op& op) { return op.kind == kind; });
  }
}

double work_of(const WorkerPool& worker_pool, const auto& is_wanted) {
  double seconds = 0;
  for_each_op(worker_pool, [&](const Op& op) { seconds += is_wanted(op) ? op.alone_s() : 0; });
  return seconds;
}

// Ranks, and the loaders of ranks, become as quick as the typical one.
void equalize_ranks(Workload& workload) {
  std::map<std::string, std::vector<std::pair<double, WorkerPool*>>> peers;
  for (WorkerPool& worker_pool : workload.worker_pools) {
    const bool has_barriers = worker_pool.has([](const Op& op) { return op.kind == OpKind::barrier; });
    peers[has_barriers ? "" : worker_pool.stages.front()].emplace_back(
        work_of(worker_pool, [](const Op&) { return true; }), &worker_pool);
  }
  for (auto& [name, worker_pools] : peers) {
    std::ranges::stable_sort(worker_pools, {}, &std::pair<double, WorkerPool*>::first);
    const double typical = worker_pools[(worker_pools.size() - 1) / 2].first;
    for (const auto [seconds, worker_pool] : worker_pools) {
      if (seconds > typical)
        for_each_op(*worker_pool, [&](Op& op) { op.scale(op.kind == OpKind::work ? typical / seconds : 1); });
    }
  }
}

void remove_cause(Workload& workload, const std::string& cause) {
  if (cause == "gil") {
    for (WorkerPool& worker_pool : workload.worker_pools) worker_pool.has_gil = false;
  } else if (cause == "lock") {
    remove(workload, OpKind::lock);
    remove(workload, OpKind::unlock);
  } else if (cause == "cpu_quota") {
    workload.quota = 0;
  } else if (cause == "cores") {
    workload.cores = 1e6;
    workload.quota = 0;
  } else if (cause == "device") {
    scale(workload, 0, [](const Op& op) { return op.kind == OpKind::launch; });
  } else if (cause == "stage_wait") {
    for_each_op(workload.worker_pools[workload.pacer],
                [](Op& op) { op.wait_s = op.kind == OpKind::work ? 0 : op.wait_s; });
  } else if (cause == "small_buffer") {
    for (Channel& channel : workload.channels) channel.capacity = kUnbounded;
  } else if (cause == "paced_source" || cause == "device_sync") {
    remove(workload, cause == "device_sync" ? OpKind::sync : OpKind::pace);
  } else if (cause == "slow_rank") {
    equalize_ranks(workload);
  } else if (cause == "communication") {
    scale(workload, 0, [](const Op& op) { return op.kind == OpKind::barrier; });
  } else if (cause == "worker_restart") {
    remove_worker_restarts(workload);
  } else {
    scale_named(workload, cause, 0);  // The other causes are phases.
    if (cause == "input" || cause == "evaluation")
      scale_named(workload, cause == "input" ? kLoader : kEvaluationLoader, 0);
  }
}

Obstacle set_replicas(Workload& workload, const std::string& stage, int replicas, bool are_persistent) {
  if (stage == kLoader) {
    set_workers(workload, replicas, are_persistent);
    return std::nullopt;
  }
  for (WorkerPool& worker_pool : workload.worker_pools) {
    if (!worker_pool.serves(stage)) continue;
    if (worker_pool.has([](const Op& op) { return op.kind == OpKind::barrier; }) || stage == kTrainer)
      return std::format("another number of {} ranks would change their communication, which this run does not show",
                         stage);
    if (!worker_pool.has_items)
      return std::format("no items of {} were seen, so its work may not be divisible among replicas", stage);
    worker_pool.replicas = replicas;
  }
  return std::nullopt;
}

// Threads that outnumber the cores wait for each other at every operator, at a cost that no record of fewer shows.
Obstacle set_threads(Workload& workload, int threads) {
  int recorded = 0;
  int wanted = 0;
  for (const WorkerPool& worker_pool : workload.worker_pools) {
    recorded += worker_pool.library_threads * worker_pool.replicas;
    wanted += worker_pool.library_threads > 0 ? threads * worker_pool.replicas : 0;
  }
  if (recorded == 0) return "no library was seen to compute on a pool of CPU threads";
  if (std::max(recorded, wanted) > workload.cores)
    return std::format("{} threads on {:.0f} cores slow each other down by an amount that is not simulated",
                       std::max(recorded, wanted), workload.cores);
  set_library_threads(workload, threads);
  return std::nullopt;
}

// Whichever comes first in an item runs ahead, as a prefetching thread would.
Obstacle overlap(Workload& workload, const Change& change) {
  const NameId one = workload.id_of(change.name);
  const NameId other = workload.id_of(change.other);
  bool has_found = false;
  for (std::size_t at = 0, known = workload.worker_pools.size(); at < known; ++at) {
    WorkerPool& worker_pool = workload.worker_pools[at];
    split_out_function(worker_pool, one);
    split_out_function(worker_pool, other);
    if (!worker_pool.has(is_work_of(one)) || !worker_pool.has(is_work_of(other))) continue;
    has_found = true;
    const auto& ops = worker_pool.tasks[worker_pool.tasks.size() / 2].ops;
    const bool is_first = std::ranges::find_if(ops, is_work_of(one)) <= std::ranges::find_if(ops, is_work_of(other));
    move_to_prefetch_threads(workload, at, is_first ? change.name : change.other);
  }
  if (has_found) return std::nullopt;
  return std::format("{} and {} do not run in the same thread", change.name, change.other);
}

Obstacle make(Workload& workload, const Change& change, std::span<const Change> all) {
  switch (change.kind) {
    case ChangeKind::speed: scale_named(workload, change.name, 1 / change.value); break;
    case ChangeKind::gpu_speed:
      scale(workload, 1 / change.value, [](const Op& op) { return op.kind == OpKind::launch; });
      break;
    case ChangeKind::replicas:
      return set_replicas(workload, change.name, static_cast<int>(change.value),
                          std::ranges::contains(all, "worker_restart", &Change::name));
    case ChangeKind::overlap: return overlap(workload, change);
    case ChangeKind::without: remove_cause(workload, change.name); break;
    case ChangeKind::capacity:
      for (Channel& channel : workload.channels) {
        if (channel.name == change.name) channel.capacity = static_cast<std::int64_t>(change.value);
      }
      break;
    case ChangeKind::prefetch:
      if (!set_prefetch_factor(workload, static_cast<int>(change.value)))
        return "the job has no loader workers to prefetch; give num_workers=N with it";
      break;
    case ChangeKind::threads: return set_threads(workload, static_cast<int>(change.value));
    case ChangeKind::batch_size:
    case ChangeKind::setting:
      return std::format("{} is not simulated; run the job with it, and use `stallwatch compare`", change.name);
    case ChangeKind::cores:
      fit_library_threads_to(workload, change.value);
      workload.cores = change.value;
      workload.quota = 0;
      break;
  }
  return std::nullopt;
}

}  // namespace

std::expected<Workload, std::string> apply_changes(Workload workload, std::span<const Change> changes) {
  // They are applied by kind, so that the order of typing makes no difference.
  std::vector<Change> ordered(changes.begin(), changes.end());
  std::ranges::stable_sort(ordered, {}, &Change::kind);
  for (const Change& change : ordered) {
    if (Obstacle obstacle = make(workload, change, ordered)) return std::unexpected(std::move(*obstacle));
  }
  limit_prefetching(workload);
  return workload;
}

}  // namespace stallwatch::replay
