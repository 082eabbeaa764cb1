// A real scheduler leaves a woken thread behind a running one now and then, though a core is idle.
#pragma once

#include "replay/workload.hpp"

namespace stallwatch::replay {

// How often, from 0 to 1: as often as makes the replay's threads queue as long as the recorded ones did, and no more
// than makes it as slow as the record.
double fit_misplacement(const Workload& workload);

}  // namespace stallwatch::replay
