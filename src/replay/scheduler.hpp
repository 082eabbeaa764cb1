// Fits the ways in which a real scheduler differs from an ideal one to the recorded window.
#pragma once

#include "replay/workload.hpp"

namespace stallwatch::replay {

// Sets two figures from 0 to 1, each to no more than makes the replay as slow as the record:
// - `misplacement`, how often a woken thread is left behind a running one though a core is idle. It goes no further
//   than makes the threads queue as long as the recorded ones did.
// - `lateness`, from the usual wake-up to the mean, from the first that leaves a barrier to each thread's own time,
//   from no wait for a pool's stragglers or a queue's mutex to the recorded one, and from a GIL that changes hands at
//   once to one that takes a wake-up.
// If the replay is too slow instead, it sets `stickiness`, how far the busiest stage keeps its cores to itself.
void fit_scheduler(Workload& workload);

}  // namespace stallwatch::replay
