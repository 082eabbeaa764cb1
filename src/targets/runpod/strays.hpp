// Pods that stallwatch made and that no run here accounts for.
#pragma once

#include <filesystem>

#include "targets/runpod/api.hpp"

namespace stallwatch::targets {

// None without a key. Throws Error.
std::vector<Pod> find_strays(const std::filesystem::path& home);

// Returns once RunPod no longer has it. Throws Error.
void remove_stray(const Pod& pod);

}  // namespace stallwatch::targets
