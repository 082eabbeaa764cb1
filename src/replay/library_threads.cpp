#include "replay/library_threads.hpp"

#include <cmath>

#include "events/phase.hpp"

namespace stallwatch::replay {
namespace {

// Large operators split about this much of their work among threads.
constexpr double kMostParallel = 0.85;
// A small operator runs on one thread. The more of a forward pass holds the GIL, the smaller its operators are.
constexpr double kGilShareOfLargeOps = 0.05;
constexpr double kGilShareOfSmallOps = 0.35;

double parallel_share(const Workload& workload, const WorkerPool& pool) {
  const NameId forward = workload.id_of(name_of(Phase::forward));
  double gil_s = 0;
  double all_s = 0;
  for_each_op(pool, [&](const Op& op) {
    if (op.kind != OpKind::work || op.part != forward) return;
    gil_s += op.gil_s;
    all_s += op.gil_s + (op.cpu_s / op.width);
  });
  const double gil_share = all_s > 0 ? gil_s / all_s : 0;
  return kMostParallel *
         std::clamp((kGilShareOfSmallOps - gil_share) / (kGilShareOfSmallOps - kGilShareOfLargeOps), 0.0, 1.0);
}

// On one thread, nothing shows which work would use more. The model's phases are taken to.
bool is_in_the_model(const Workload& workload, const Op& op) {
  return std::ranges::any_of(std::array{Phase::forward, Phase::backward, Phase::optimizer, Phase::evaluation},
                             [&](Phase phase) { return op.part == workload.id_of(name_of(phase)); });
}

void resize_pool(Workload& workload, WorkerPool& pool, int threads) {
  const int recorded = pool.library_threads;
  if (threads == recorded) return;
  const double parallel = parallel_share(workload, pool);
  const auto amdahl = [&](int count) { return 1 - parallel + (parallel / count); };
  const double growth = recorded > 1 ? (threads - 1.0) / (recorded - 1) : 0;
  for_each_op(pool, [&](Op& op) {
    if (op.kind != OpKind::work || !(recorded > 1 ? op.uses_a_pool() : is_in_the_model(workload, op))) return;
    const double before_s = op.cpu_s / op.width;
    const double after_s = before_s * amdahl(threads) / amdahl(recorded);
    op.width = recorded > 1 ? std::min<double>(1 + ((op.width - 1) * growth), threads) : 1 / amdahl(threads);
    op.cpu_s = after_s * op.width;
    workload.estimated_s += std::abs(after_s - before_s) / pool.replicas;
  });
  pool.pool_spin.threads *= growth;
  pool.library_threads = threads;
}

}  // namespace

void set_library_threads(Workload& workload, int threads) {
  for (WorkerPool& pool : workload.worker_pools) {
    if (pool.library_threads > 0) resize_pool(workload, pool, threads);
  }
}

void fit_library_threads_to(Workload& workload, double cores) {
  for (WorkerPool& pool : workload.worker_pools) {
    // Outside training the size may be the job's own choice. Such a pool is not shrunk, which errs on the slow side.
    if (!pool.library_follows_cores || (cores < workload.cores && !pool.serves(kTrainer))) continue;
    resize_pool(workload, pool, std::max(static_cast<int>(pool.library_threads * cores / workload.cores), 1));
  }
}

}  // namespace stallwatch::replay
