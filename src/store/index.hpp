// A followed summary as a file of its own, so that the next reader need not begin at the start. It is only a cache.
#pragma once

#include "store/followed_summary.hpp"

namespace stallwatch {

// Empty if there is none, or it is damaged or of another file.
std::optional<FollowedSummary::State> read_index(const std::filesystem::path& summary, const Descriptor& file);

// Does nothing where it cannot write.
void write_index(const std::filesystem::path& summary, const Descriptor& file, const FollowedSummary::State& state);

}  // namespace stallwatch
