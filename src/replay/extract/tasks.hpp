// Turns a thread's deeds into its crew's tasks.
#pragma once

#include "replay/extract/track.hpp"

namespace stallwatch::replay {

// Adds them to `tasks`, each with its beginning. A task begins with a get from the first input, or else after a put, or
// else after a step.
void cut_tasks(WorkerPool& worker_pool, std::vector<std::pair<Nanos, Task>>& tasks, const Track& track,
               TimeRange window);

// For a thread beside the job's flow: its waits stay as they were, since nothing that is replayed ends them.
void stand_aside(Track& track);

}  // namespace stallwatch::replay
