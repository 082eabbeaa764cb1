// Reads the profile that a running job has written, and stores it with the run.
#pragma once

#include <filesystem>

#include "runs/secrets.hpp"
#include "timeline/profile/profile.hpp"

namespace stallwatch {

// Reads the host's raw profile. `facts` needs only its rank and time. Throws Error if the file holds no whole step.
void store_live_profile(const std::filesystem::path& summary, ProfileFacts facts, Secrets secrets);

}  // namespace stallwatch
