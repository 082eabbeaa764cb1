// Stores a trace whole, as a file of its own beside a host's summary. Its first block holds the trace's sums.
#pragma once

#include <filesystem>
#include <optional>

#include "timeline/profile/step_trace.hpp"

namespace stallwatch {

// Writes the host's next trace, which replaces an earlier window of `--kernels`. Throws Error.
void store_trace(const std::filesystem::path& summary, const ProfileFacts& facts, Trace& trace, const Names& names);

// Both are about the host's latest profile or imported trace, or else its latest window of `--kernels`. They are empty
// if it has none that can be read.
std::optional<Profile> read_profile(const std::filesystem::path& summary);
std::optional<StepTrace> read_step_trace(const std::filesystem::path& summary);

}  // namespace stallwatch
