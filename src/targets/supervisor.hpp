// Each remote run has a local supervisor: a background process that acquires the machine, starts the job, mirrors its
// recording and results, and releases the machine. Commands send it requests by creating files in the run's folder.
#pragma once

#include "targets/remote_state.hpp"
#include "timeline/run.hpp"

namespace stallwatch::targets {

// Creates the run's folder, starts its supervisor, and returns the folder. Throws Error.
std::filesystem::path submit(RunStart start, const Submission& submission);

// Starts a supervisor for a run that needs one and has none. Throws Error.
void restart_supervisor(const std::filesystem::path& folder);

}  // namespace stallwatch::targets
