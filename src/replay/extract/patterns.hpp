// Infers what no single event shows: pacing by a clock, barriers, contended locks, and when a device was given its
// work. Each function rewrites the tracks in place.
#pragma once

#include <span>

#include "replay/extract/track.hpp"

namespace stallwatch::replay {

// If the thread waits for nothing but a clock, its waits are replaced by `pace` ops.
void find_pace(Track& track, TimeRange window);

// Numbers the barriers. One that some thread did not reach, as at a window's edge, becomes a plain wait.
void match_barriers(std::span<Track* const> tracks);

// Keeps, and numbers, the locks that threads waited for and that are used plainly.
void keep_contended_locks(std::span<Track* const> tracks, TimeRange window);

// Adds the launches that explain the thread's waits for its device. `busy_s` is all of the device's work for this
// thread in the window, or 0 if that is not known.
void add_launches(Track& track, double busy_s);

}  // namespace stallwatch::replay
