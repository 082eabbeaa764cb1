// The folder that a run leaves on an ssh or Slurm machine, or on a network volume.
#pragma once

#include "targets/remote_state.hpp"

namespace stallwatch::targets {

// Describes where the folder is. The text is empty if there is none, as when a pod's volume was deleted with the pod.
std::string describe_remote_folder(const RemoteState& remote);

// Throws Error if the job is still running or, unless `discards` is set, if the folder holds unfetched results.
void check_remote_folder_can_go(const RemoteState& remote, bool discards);

// Removes the folder without following symlinks. A missing folder is not an error. Throws Error.
void remove_remote_folder(const RemoteState& remote);

}  // namespace stallwatch::targets
