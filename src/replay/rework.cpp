#include "replay/rework.hpp"

#include <format>
#include <optional>

#include "events/phase.hpp"
#include "replay/threads.hpp"

namespace stallwatch::replay {
namespace {

using Refusal = std::optional<std::string>;

// One that no op has, if the window holds nothing of it.
NameId id_of(const Workload& workload, const std::string& name) {
  const auto found = workload.names.find(name);
  return found != workload.names.end() ? found->second : UINT32_MAX;
}

auto is_work_of(NameId id) {
  return [id](const Op& op) { return op.act == Act::work && (op.stage == id || op.part == id); };
}

void scale(Workload& workload, double factor, const auto& is_wanted) {
  for (WorkerPool& worker_pool : workload.worker_pools) {
    for_each_op(worker_pool, [&](Op& op) {
      if (is_wanted(op)) op.scale(factor);
    });
  }
}

void scale_named(Workload& workload, const std::string& name, double factor) {
  const NameId id = id_of(workload, name);
  for (WorkerPool& worker_pool : workload.worker_pools) {
    if (!worker_pool.serves(name)) carve(worker_pool, id);
  }
  scale(workload, factor, is_work_of(id));
}

void remove(Workload& workload, Act act) {
  for (WorkerPool& worker_pool : workload.worker_pools) {
    for (Task& task : worker_pool.tasks) std::erase_if(task.ops, [&](const Op& op) { return op.act == act; });
  }
}

double work_of(const WorkerPool& worker_pool, const auto& is_wanted) {
  double seconds = 0;
  for_each_op(worker_pool, [&](const Op& op) { seconds += is_wanted(op) ? op.alone_s() : 0; });
  return seconds;
}

// Ranks, and the loaders of ranks, become as quick as the typical one.
void even_out(Workload& workload) {
  std::map<std::string, std::vector<std::pair<double, WorkerPool*>>> peers;
  for (WorkerPool& worker_pool : workload.worker_pools) {
    const bool meets = worker_pool.has([](const Op& op) { return op.act == Act::meet; });
    peers[meets ? "" : worker_pool.stages.front()].emplace_back(work_of(worker_pool, [](const Op&) { return true; }),
                                                                &worker_pool);
  }
  for (auto& [name, worker_pools] : peers) {
    std::ranges::stable_sort(worker_pools, {}, &std::pair<double, WorkerPool*>::first);
    const double typical = worker_pools[(worker_pools.size() - 1) / 2].first;
    for (const auto [seconds, worker_pool] : worker_pools) {
      if (seconds > typical)
        for_each_op(*worker_pool, [&](Op& op) { op.scale(op.act == Act::work ? typical / seconds : 1); });
    }
  }
}

void remove_cause(Workload& workload, const std::string& cause) {
  if (cause == "gil") {
    for (WorkerPool& worker_pool : workload.worker_pools) worker_pool.has_gil = false;
  } else if (cause == "lock") {
    remove(workload, Act::lock);
    remove(workload, Act::unlock);
  } else if (cause == "cpu_quota") {
    workload.quota = 0;
  } else if (cause == "cores") {
    workload.cores = 1e6;
    workload.quota = 0;
  } else if (cause == "device") {
    scale(workload, 0, [](const Op& op) { return op.act == Act::launch; });
  } else if (cause == "stage_wait") {
    for_each_op(workload.worker_pools[workload.pacer], [](Op& op) { op.wait_s = op.act == Act::work ? 0 : op.wait_s; });
  } else if (cause == "small_buffer") {
    for (Channel& channel : workload.channels) channel.capacity = kUnbounded;
  } else if (cause == "paced_source" || cause == "device_sync") {
    remove(workload, cause == "device_sync" ? Act::sync : Act::pace);
  } else if (cause == "slow_rank") {
    even_out(workload);
  } else if (cause == "communication") {
    scale(workload, 0, [](const Op& op) { return op.act == Act::meet; });
  } else if (cause == "worker_restart") {
    scale_named(workload, "worker_start", 0);
    scale(workload, 0, [loader = id_of(workload, kLoader)](const Op& op) {
      return op.act == Act::work && op.stage == loader && op.part == kNoName;
    });
  } else {
    scale_named(workload, cause, 0);  // a phase
    if (cause == "input" || cause == "evaluation")
      scale_named(workload, cause == "input" ? kLoader : kEvaluationLoader, 0);
  }
}

Refusal set_replicas(Workload& workload, const std::string& stage, int replicas) {
  if (stage == kLoader) {
    set_workers(workload, replicas);
    return std::nullopt;
  }
  for (WorkerPool& worker_pool : workload.worker_pools) {
    if (!worker_pool.serves(stage)) continue;
    if (worker_pool.has([](const Op& op) { return op.act == Act::meet; }) || stage == kTrainer)
      return std::format("more or fewer of {} would exchange other amounts, which the record does not hold", stage);
    if (!worker_pool.has_items)
      return std::format("no items of {} were seen, so nothing shows that replicas could share its work", stage);
    worker_pool.replicas = replicas;
  }
  return std::nullopt;
}

// Whichever comes first in an item runs ahead, as a prefetching thread would.
Refusal overlap(Workload& workload, const Change& change) {
  const NameId one = id_of(workload, change.name);
  const NameId other = id_of(workload, change.other);
  bool has_found = false;
  for (std::size_t at = 0, known = workload.worker_pools.size(); at < known; ++at) {
    WorkerPool& worker_pool = workload.worker_pools[at];
    carve(worker_pool, one);
    carve(worker_pool, other);
    if (!worker_pool.has(is_work_of(one)) || !worker_pool.has(is_work_of(other))) continue;
    has_found = true;
    const auto& ops = worker_pool.tasks[worker_pool.tasks.size() / 2].ops;
    const bool is_first = std::ranges::find_if(ops, is_work_of(one)) <= std::ranges::find_if(ops, is_work_of(other));
    run_ahead(workload, at, is_first ? change.name : change.other);
  }
  if (has_found) return std::nullopt;
  return std::format("{} and {} are not parts of one thread's steady work", change.name, change.other);
}

Refusal make(Workload& workload, const Change& change) {
  switch (change.kind) {
    case ChangeKind::speed: scale_named(workload, change.name, 1 / change.value); break;
    case ChangeKind::gpu_speed:
      scale(workload, 1 / change.value, [](const Op& op) { return op.act == Act::launch; });
      break;
    case ChangeKind::replicas: return set_replicas(workload, change.name, static_cast<int>(change.value));
    case ChangeKind::overlap: return overlap(workload, change);
    case ChangeKind::without: remove_cause(workload, change.name); break;
    case ChangeKind::capacity:
      for (Channel& channel : workload.channels) {
        if (channel.name == change.name) channel.capacity = static_cast<std::int64_t>(change.value);
      }
      break;
    case ChangeKind::cores:
      workload.cores = change.value;
      workload.quota = 0;
      break;
  }
  return std::nullopt;
}

}  // namespace

std::expected<Workload, std::string> rework(Workload workload, std::span<const Change> changes) {
  // In the order of the levers, so that the order of typing makes no difference.
  std::vector<Change> ordered(changes.begin(), changes.end());
  std::ranges::stable_sort(ordered, {}, &Change::kind);
  for (const Change& change : ordered) {
    if (Refusal refusal = make(workload, change)) return std::unexpected(std::move(*refusal));
  }
  restrain_loaders(workload);
  return workload;
}

}  // namespace stallwatch::replay
