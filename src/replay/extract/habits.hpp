// What only the pattern of deeds shows: ticks, meetings, locks that matter, and when a device was given its work.
#pragma once

#include <span>

#include "replay/extract/track.hpp"

namespace stallwatch::replay {

// A thread that waits for nothing but a clock gets a pace in the place of its waits.
void find_pace(Track& track, TimeRange window);

// Numbers the meetings. One that not all came to, as at a window's edge, is a plain wait.
void match_meetings(std::span<Track* const> tracks);

// Keeps, and numbers, the locks that threads waited for and that are used plainly.
void keep_contended_locks(std::span<Track* const> tracks, TimeRange window);

// `busy_s` is all of the device's work for this thread in the window; 0 if not known.
void add_launches(Track& track, double busy_s);

}  // namespace stallwatch::replay
