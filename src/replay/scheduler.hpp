// Where a real scheduler is slower than an ideal one.
#pragma once

#include "replay/workload.hpp"

namespace stallwatch::replay {

// Sets two figures from 0 to 1, each to no more than makes the replay as slow as the record:
// - `misplacement`, how often a woken thread is left behind a running one though a core is idle. It goes no further
//   than makes the threads queue as long as the recorded ones did.
// - `lateness`, from the usual wake-up to the mean, from the first that leaves a meeting to each thread's own time,
//   and from no wait for a pool's stragglers to the recorded one.
void fit_scheduler(Workload& workload);

}  // namespace stallwatch::replay
