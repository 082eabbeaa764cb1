// These changes move work from one thread to another. Each keeps the workload valid for a replay.
#pragma once

#include "replay/workload.hpp"

namespace stallwatch::replay {

// Gives a sampled function ops of its own, so that it can be changed as a span can.
void split_out_function(WorkerPool& worker_pool, NameId function);

// Moves the stage or part out of that pool, to new threads that prefetch it. Returns their pool.
WorkerPool& move_to_prefetch_threads(Workload& workload, std::size_t worker_pool, const std::string& name);

// Sets the workers of each DataLoader. With 0, the loader runs inside the training loop.
// Workers that are added start again in each epoch, unless they are persistent.
void set_workers(Workload& workload, int workers, bool are_persistent);

// Returns false if no loader has workers.
bool set_prefetch_factor(Workload& workload, int batches_per_worker);

// A loader's workers start on an epoch only when the loop asks for it, and hold a place in the channel while they work.
void limit_prefetching(Workload& workload);

}  // namespace stallwatch::replay
