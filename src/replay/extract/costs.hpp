// Splits the time of each piece of work into what it needs, and the waits that a replay makes again.
#pragma once

#include <span>

#include "replay/extract/track.hpp"

namespace stallwatch::replay {

// What a stage's helper threads and child programs did, in the window.
struct Help {
  double cpu_s = 0;
  double run_queue_s = 0;
  double threads = 1;  // for each replica
};

// Whether a crew's threads take turns at the GIL with others that are replayed, or with helpers alone.
enum class Gil : std::uint8_t { none, own, shared };

// For the tracks of one crew.
Spin split_costs(std::span<Track* const> tracks, const Help& help, Gil holders);

// Of the work that is in no span, by the user's function that each sample was in.
std::multimap<NameId, Shares> share_among_functions(std::span<Track* const> tracks, Detail& detail);

}  // namespace stallwatch::replay
