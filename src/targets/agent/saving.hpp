// Stopping a pod wipes its container disk, so the files that the job wrote there are first copied to the volume.
#pragma once

#include "targets/agent/file_search.hpp"

namespace stallwatch::targets {

// Copies the files that changed since the last call, smallest first. It saves their list before it begins, so it may be
// killed at any time, and it never modifies the originals. Throws Error if any copy fails.
void save_to_volume(const RemoteLayout& layout);

// Returns the files that save_to_volume listed but had not copied when the container was wiped.
std::vector<FoundFile> lost_with_container(const RemoteLayout& layout);

// Returns whether the container was wiped before save_to_volume had listed anything.
bool is_loss_unknown(const RemoteLayout& layout);

}  // namespace stallwatch::targets
