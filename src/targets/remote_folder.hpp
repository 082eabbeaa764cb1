// The folder that a run leaves on an ssh or Slurm machine, or on a network volume.
#pragma once

#include "targets/books.hpp"

namespace stallwatch::targets {

// Where it is, in words. Empty if there is none, as for a pod whose volume went with it.
std::string describe_remote_folder(const Books& books);

// Throws Error if its job still runs, or unless `discards`, if it holds files that the job wrote and that are not here.
void check_remote_folder_can_go(const Books& books, bool discards);

// It follows no link, and a folder that is gone already is no error. Throws Error.
void remove_remote_folder(const Books& books);

}  // namespace stallwatch::targets
