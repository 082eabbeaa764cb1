// Splits the time of each piece of work into what it needs, and the waits that a replay makes again.
#pragma once

#include <span>

#include "replay/extract/track.hpp"

namespace stallwatch::replay {

// This is what a stage's helper threads and child programs did in the window.
struct HelperTime {
  double cpu_s = 0;
  double run_queue_s = 0;
  double threads = 1;  // Each replica has this many.
};

// This says whether a pool's threads share the GIL with other replayed threads, or only with helpers.
enum class Gil : std::uint8_t { none, own, shared };

// Splits the ops of one pool's tracks in place, and returns how its helper threads spin.
Spin split_costs(std::span<Track* const> tracks, const HelperTime& help, Gil holders);

// Divides the work that is in no span among the user's functions, by the stack samples.
std::multimap<NameId, Shares> share_among_functions(std::span<Track* const> tracks, Detail& detail);

}  // namespace stallwatch::replay
