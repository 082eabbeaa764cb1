// Asks whoever records a run to end it. A file says so, which also reaches another container or host.
#pragma once

#include "runs/folder.hpp"

namespace stallwatch {

bool is_live(const RunLocation& run);

// For the verdict of a detached run that has ended. Not for long, since the job's orphans may hold its output open.
void wait_for_output(const RunLocation& run);

// Each throws Error if the run is over, or cannot be stopped. Asking returns at once.
void check_can_stop(const RunLocation& run);
void ask_to_stop(const RunLocation& run);
// With the reason that a guard has found on one of its hosts.
void stop_other_hosts(const std::filesystem::path& summary, const std::string& reason);

// The reason is empty if it was the user who asked.
std::optional<std::string> asked_to_stop(const std::filesystem::path& summary);
bool is_asked_to_stop(const RunLocation& run);

}  // namespace stallwatch
