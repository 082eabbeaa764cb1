// Starts and polls the job on its machine, under our own runner process or under Slurm.
#pragma once

#include "targets/agent/remote_layout.hpp"
#include "targets/protocol.hpp"

namespace stallwatch::targets {

// Starts the job at most once, however often it is called. Throws Error.
void start_job(const RemoteLayout& layout, const Json& request);

// Returns the job's status. `state` is absent, pending, requeued, held, suspended, running or ended. The object also
// has `started` and, where known, `status`, `stop_reason`, `detail`, `id` and `nodes`.
Json poll_job(const RemoteLayout& layout);

// Returns whether there was any recorder to ask.
bool ask_recorders_to_stop(const RemoteLayout& layout);

}  // namespace stallwatch::targets
