// How long each resource is needed for a workload. No replay is quicker than the busiest.
#pragma once

#include "replay/workload.hpp"

namespace stallwatch::replay {

enum class Resource : std::uint8_t { stage, pace, gpu, lock, gil, cores, cpu_quota };

// By resource, and the stage's name for the first two.
using Demands = std::map<std::pair<Resource, std::string>, double>;

Demands measure_demands(const Workload& workload);

}  // namespace stallwatch::replay
