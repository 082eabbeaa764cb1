// Caches a FollowedSummary's state in a file, so that the next reader need not start from the beginning.
#pragma once

#include "store/followed_summary.hpp"

namespace stallwatch {

// Returns nothing if the index is missing, damaged, or belongs to another file.
std::optional<FollowedSummary::State> read_index(const std::filesystem::path& summary, const Descriptor& file);

// Does nothing if the index cannot be written.
void write_index(const std::filesystem::path& summary, const Descriptor& file, const FollowedSummary::State& state);

}  // namespace stallwatch
