// A run on another machine has a steward here: a background process that gets the machine, starts the job, copies its
// record and results, and gives the machine up. Commands ask things of it by leaving files in the run's folder.
#pragma once

#include "targets/books.hpp"
#include "timeline/run.hpp"

namespace stallwatch::targets {

// Makes the run's folder, which it returns, and leaves the rest to a steward. Throws Error.
std::filesystem::path dispatch(RunStart start, const Order& order);

// Starts a steward for a run that needs one and has none. Throws Error.
void revive_steward(const std::filesystem::path& folder);

}  // namespace stallwatch::targets
