// The process that Slurm starts as the batch script.
//
// A job may wait for days with no link to here, so its variables and command must be stored. Slurm would keep them in
// its spool, and its accounts may keep them for good. So they are masked with a one-time pad: Slurm gets the masked
// bytes as arguments, and the pad stays in the run's folder until the job has ended. Neither tells anything alone.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "targets/agent/site.hpp"

namespace stallwatch::targets {

// Writes the batch script and the pad, and returns the script's path and arguments. Throws Error.
std::vector<std::string> prepare_batch(const Site& site, const nlohmann::json& request);

// Runs the job and returns its status, which it also saves, since Slurm soon forgets it. Throws Error.
int run_batch(const Site& site, const std::vector<std::string>& arguments);

// For a job that will not run again.
void remove_pad(const Site& site);

}  // namespace stallwatch::targets
