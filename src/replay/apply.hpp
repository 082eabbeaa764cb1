// Applies changes to a workload. The result does not depend on the order of the changes.
#pragma once

#include <expected>
#include <span>

#include "replay/change.hpp"
#include "replay/workload.hpp"

namespace stallwatch::replay {

// Call this before every replay, also with no change. The error says why the record cannot answer a change.
std::expected<Workload, std::string> apply_changes(Workload workload, std::span<const Change> changes);

}  // namespace stallwatch::replay
