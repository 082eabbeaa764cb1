// Rewrites a thread's failed puts and gets, and its waits for a device, as the plain events that they amount to.
#pragma once

#include <algorithm>
#include <vector>

#include "events/event.hpp"

namespace stallwatch::replay {

struct NormalizedEvents {
  std::vector<Event> events;
  int drains = 0;  // This counts the times that it took all that was waiting, and then worked.
};

// In the result, polling is a wait, a miss is a put that may drop its item, and a device_wait marks the start of a
// wait.
NormalizedEvents normalize_events(const std::vector<Event>& events);

}  // namespace stallwatch::replay
