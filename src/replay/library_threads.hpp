// Resizes the thread pool of a compute library, such as torch's, in a workload. A record shows how the work ran on
// one number of threads only, so the time on another is an estimate, and is added to the workload's `estimated_s`.
#pragma once

#include "replay/workload.hpp"

namespace stallwatch::replay {

void set_library_threads(Workload& workload, int threads);

// Resizes each pool that a library sized to the recorded cores, as the library would on that many.
void fit_library_threads_to(Workload& workload, double cores);

}  // namespace stallwatch::replay
