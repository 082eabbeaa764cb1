// Slurm, through its own commands.
#pragma once

#include "targets/agent/site.hpp"
#include "targets/wire.hpp"

namespace stallwatch::targets {

// A refusal ends the job, with Slurm's words as its output.
void submit_to_slurm(const Site& site, const std::vector<std::string>& options, const std::vector<std::string>& script);

// As look_at_job. It also ends a job that is to be stopped. Throws Error if Slurm does not answer.
Json look_at_slurm_job(const Site& site);

}  // namespace stallwatch::targets
