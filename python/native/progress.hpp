// Tells the hang rule that this thread has advanced. Without such a rule it costs one branch.
#pragma once

#include "events/progress.hpp"
#include "native.hpp"

namespace stallwatch::native {

inline constinit bool watches_progress = false;

void send_advance(Advance what);

// Now and then this runs Python code, so call it where the hook's own state is whole. It leaves a pending exception
// as it is, and raises none.
inline void note_advance(Advance what) {
  if (watches_progress) [[unlikely]]
    send_advance(what);
}

}  // namespace stallwatch::native
