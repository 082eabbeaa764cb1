#include "replay/demand.hpp"

#include <ranges>

namespace stallwatch::replay {
namespace {

struct Shared {
  double cpu_s = 0;
  std::map<std::int32_t, double> gils;
  std::map<std::int32_t, double> devices;
  std::map<std::uint32_t, double> locks;
};

void raise(Demands& demands, Resource resource, const std::string& stage, double seconds) {
  if (seconds <= 0) return;
  double& demand = demands[{resource, stage}];
  demand = std::max(demand, seconds);
}

void add_pool(Demands& demands, Shared& shared, const WorkerPool& worker_pool, const Workload& workload) {
  std::map<NameId, double> by_stage;
  double all_s = 0;
  double paced_s = 0;
  std::vector<std::uint32_t> held;
  for (const Task& task : worker_pool.tasks | std::views::take(worker_pool.needed)) {
    for (const Op& op : task.ops) {
      if (op.kind == OpKind::lock) held.push_back(op.target);
      if (op.kind == OpKind::unlock) std::erase(held, op.target);
      if (op.kind == OpKind::launch) shared.devices[worker_pool.process] += op.wait_s;
      if (op.kind == OpKind::pace) paced_s = std::max(paced_s, op.wait_s);
      if (op.kind != OpKind::work && op.kind != OpKind::get) continue;
      all_s += op.alone_s();
      by_stage[op.stage] += op.alone_s();
      shared.cpu_s += op.gil_s + op.cpu_s;
      if (worker_pool.has_gil)
        shared.gils[worker_pool.process] += op.gil_s / (worker_pool.has_own_processes ? worker_pool.replicas : 1);
      for (const std::uint32_t lock : held) shared.locks[lock] += op.alone_s();
    }
  }
  // Stages that share threads are named for the one with most to do.
  const std::string& stage = *std::ranges::max_element(
      worker_pool.stages, {}, [&](const std::string& name) { return by_stage[workload.names.at(name)]; });
  raise(demands, Resource::stage, stage, all_s / worker_pool.replicas);
  raise(demands, Resource::pace, stage, paced_s);
}

}  // namespace

Demands measure_demands(const Workload& workload) {
  Demands demands;
  Shared shared;
  for (const WorkerPool& worker_pool : workload.worker_pools) add_pool(demands, shared, worker_pool, workload);
  for (const double seconds : shared.gils | std::views::values) raise(demands, Resource::gil, "", seconds);
  for (const double seconds : shared.devices | std::views::values) raise(demands, Resource::gpu, "", seconds);
  for (const double seconds : shared.locks | std::views::values) raise(demands, Resource::lock, "", seconds);
  raise(demands, Resource::cores, "", shared.cpu_s / workload.free_cores());
  if (workload.quota > 0) raise(demands, Resource::cpu_quota, "", shared.cpu_s / workload.quota);
  return demands;
}

}  // namespace stallwatch::replay
