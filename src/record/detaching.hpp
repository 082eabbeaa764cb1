// Launches a job in its own session, with its output captured in the run's folder.
#pragma once

#include "record/launcher.hpp"

namespace stallwatch {

// Returns the run's name once the job has started. Throws Error if it could not.
std::string launch_detached(Launch job);

}  // namespace stallwatch
