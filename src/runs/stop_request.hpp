// Asks a run's recorder to stop it. The request is a file, so it also reaches another container or host.
#pragma once

#include "runs/folder.hpp"

namespace stallwatch {

// Returns whether the run is still being recorded, or its remote machine is not in a final state.
bool is_live(const RunLocation& run);

// Waits briefly for the verdict of a detached run that has ended. The job's orphans may hold its output open forever.
void wait_for_output(const RunLocation& run);

// Both throw Error if the run has ended or cannot be stopped. ask_to_stop does not wait for the job to end.
void check_can_stop(const RunLocation& run);
void ask_to_stop(const RunLocation& run);
// Asks the run's other hosts to stop, for the reason that the guard found on this one.
void stop_other_hosts(const std::filesystem::path& summary, const std::string& reason);

// Returns the reason if a stop was requested. The reason is empty if the user asked.
std::optional<std::string> asked_to_stop(const std::filesystem::path& summary);
bool is_asked_to_stop(const RunLocation& run);

}  // namespace stallwatch
