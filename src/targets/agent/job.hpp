// The job on its machine, under a supervisor of ours or under Slurm.
#pragma once

#include "targets/agent/site.hpp"
#include "targets/wire.hpp"

namespace stallwatch::targets {

// Once, however often it is asked. Throws Error.
void start_job(const Site& site, const Json& request);

// `state` is absent, pending, requeued, held, suspended, running or ended. With it go `started`, and where they are
// known `status`, `stop_reason`, `detail`, `id` and `nodes`.
Json look_at_job(const Site& site);

// Returns whether any recorder was there to be asked.
bool ask_recorders_to_stop(const Site& site);

}  // namespace stallwatch::targets
