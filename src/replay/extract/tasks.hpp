// Turns a thread's operations into tasks of its worker pool, one for each item.
#pragma once

#include "replay/extract/track.hpp"

namespace stallwatch::replay {

// Appends the tasks, each with its start time. A task begins with a get from the first input, or else after a put, or
// else after a step.
void cut_tasks(WorkerPool& worker_pool, std::vector<std::pair<Nanos, Task>>& tasks, const Track& track,
               TimeRange window);

// Turns a background thread's waits into sleeps, since nothing that is replayed would end them.
void turn_waits_into_sleeps(Track& track);

}  // namespace stallwatch::replay
