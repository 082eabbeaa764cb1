// Says in plain events what a thread's failed puts and gets, and its waits for a device, meant.
#pragma once

#include <algorithm>
#include <vector>

#include "events/event.hpp"

namespace stallwatch::replay {

struct Clarified {
  std::vector<Event> events;
  int drains = 0;  // times that it took all that was waiting, and then worked
};

// Afterwards polling is a wait, a miss is a put that may drop its item, and a device_wait stands at the wait's
// beginning.
Clarified clarify(const std::vector<Event>& events);

}  // namespace stallwatch::replay
