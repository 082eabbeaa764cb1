// Follows a submitted job through Slurm's own commands.
#pragma once

#include "targets/agent/site.hpp"
#include "targets/wire.hpp"

namespace stallwatch::targets {

// As look_at_job. It also ends a job that is to be stopped. Throws Error if Slurm does not answer.
Json look_at_slurm_job(const Site& site);

}  // namespace stallwatch::targets
