// The process that Slurm starts as the batch script.
//
// A job may be queued for days with no connection to the user's machine, so its variables and command must be stored.
// Slurm would keep them in its spool, and perhaps forever in its accounting database. They are therefore encrypted with
// a one-time pad: Slurm gets the ciphertext as arguments, and the pad stays in the run's folder until the job ends.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "targets/agent/remote_layout.hpp"

namespace stallwatch::targets {

// Writes the batch script and the pad, and returns the script's path and arguments. Throws Error.
std::vector<std::string> prepare_batch(const RemoteLayout& layout, const nlohmann::json& request);

// Runs the job and returns its exit status. Also saves the status, because Slurm soon forgets it. Throws Error.
int run_batch(const RemoteLayout& layout, const std::vector<std::string>& arguments);

// Deletes the pad. Call this once the job will not run again.
void remove_pad(const RemoteLayout& layout);

}  // namespace stallwatch::targets
