// Makes changes to a workload.
#pragma once

#include <expected>
#include <span>

#include "replay/change.hpp"
#include "replay/workload.hpp"

namespace stallwatch::replay {

// Ready to be played, also with no change. The error says why the record cannot tell about one.
std::expected<Workload, std::string> rework(Workload workload, std::span<const Change> changes);

}  // namespace stallwatch::replay
