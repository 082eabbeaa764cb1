// Follows a submitted job through Slurm's own commands.
#pragma once

#include "targets/agent/remote_layout.hpp"
#include "targets/protocol.hpp"

namespace stallwatch::targets {

// Returns the status as poll_job does, and cancels the job if a stop was requested. Throws Error if Slurm does not
// reply.
Json poll_slurm_job(const RemoteLayout& layout);

}  // namespace stallwatch::targets
