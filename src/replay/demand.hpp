// Measures how long a workload needs each resource. No replay is faster than its busiest resource allows.
#pragma once

#include "replay/workload.hpp"

namespace stallwatch::replay {

enum class Resource : std::uint8_t { stage, pace, gpu, lock, gil, cores, cpu_quota };

// The key is the resource, with the stage's name for `stage` and `pace`.
using Demands = std::map<std::pair<Resource, std::string>, double>;

Demands measure_demands(const Workload& workload);

}  // namespace stallwatch::replay
