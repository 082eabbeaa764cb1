// Adds, resizes and removes the cost of starting a DataLoader's workers again in each epoch. What the record does not
// show of it is an estimate, and is added to the workload's `estimated_s`.
#pragma once

#include "replay/workload.hpp"

namespace stallwatch::replay {

// Makes each epoch of a training loop pay for `workers` workers, where the record had `recorded`. Either may be 0.
void set_restart_cost(Workload& workload, WorkerPool& loop, int recorded, int workers);

// The workers start once and stay, as with persistent_workers=True.
void remove_worker_restarts(Workload& workload);

}  // namespace stallwatch::replay
