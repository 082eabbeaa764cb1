// Follows a submitted job through Slurm's own commands.
#pragma once

#include "targets/agent/site.hpp"
#include "targets/wire.hpp"

namespace stallwatch::targets {

// Returns the status as poll_job does, and cancels the job if a stop was requested. Throws Error if Slurm does not
// reply.
Json look_at_slurm_job(const Site& site);

}  // namespace stallwatch::targets
