// Turns the starting and stopping of a DataLoader's workers into ops of the part `worker_start`, which take the wall
// time that they took in the record. The forks, imports and joins in it depend on each other in ways that no event
// shows, so they are not simulated one by one.
#pragma once

#include <span>

#include "replay/extract/track.hpp"

namespace stallwatch::replay {

// Call this before the costs are split. It keeps only the part of a worker's start-up that comes after the loop has
// asked for its first batch, and drops its shutdown, which the loop's own wait stands for.
void isolate_worker_starts(std::span<Track> tracks, Names& names, TimeRange window);

// Call this after the costs are split.
void time_worker_starts(std::span<Track> tracks, Names& names);

}  // namespace stallwatch::replay
