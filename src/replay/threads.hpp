// Changes that move work from one thread to another.
#pragma once

#include "replay/workload.hpp"

namespace stallwatch::replay {

// Gives a sampled function ops of its own, so that it can be changed as a span can.
void carve(WorkerPool& worker_pool, NameId function);

// Moves the stage or part out of that crew, to threads that run ahead of it. Returns their crew.
WorkerPool& run_ahead(Workload& workload, std::size_t worker_pool, const std::string& name);

// From 0, where the loader runs inside the training loop.
void set_workers(Workload& workload, int workers);

// A loader's workers start on a pass only when the loop asks for it, and hold a place in the channel while they work.
void restrain_loaders(Workload& workload);

}  // namespace stallwatch::replay
