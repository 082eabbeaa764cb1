// Builds a window's channels from the puts and gets in it.
#pragma once

#include <span>

#include "replay/extract/extract.hpp"
#include "replay/extract/track.hpp"

namespace stallwatch::replay {

// Makes the workload's channels, with the depths that they start from, and gives the operations their numbers.
void number_channels(std::span<Track* const> tracks, const ReplayConfig& config, Workload& workload);

// Work that only piled up in front of a busy stage, or was dropped there, does not hold the job back.
void exclude_backlog(Workload& workload);

}  // namespace stallwatch::replay
