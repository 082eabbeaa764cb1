// A pod's stop wipes its container's disk, so what the job wrote there is copied onto the volume first.
#pragma once

#include "targets/agent/written.hpp"

namespace stallwatch::targets {

// Copies the smallest files first, and only those that have changed since the last call. It lists them all before it
// begins, so it may be killed at any time. The originals are never touched. Throws Error if any could not be copied.
void save_to_volume(const Site& site);

// The files that the last call listed, and that have gone with the container before they were copied.
std::vector<FoundFile> lost_with_container(const Site& site);

// Whether the container was wiped before save_to_volume had listed anything.
bool is_loss_unknown(const Site& site);

}  // namespace stallwatch::targets
