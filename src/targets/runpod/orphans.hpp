// Finds orphaned pods: those that stallwatch created and that no local run accounts for.
#pragma once

#include <filesystem>

#include "targets/runpod/api.hpp"

namespace stallwatch::targets {

// Returns an empty list if there is no API key. Throws Error.
std::vector<Pod> find_orphaned_pods(const std::filesystem::path& home);

// Returns once RunPod no longer lists the pod. Throws Error.
void remove_orphaned_pod(const Pod& pod);

}  // namespace stallwatch::targets
