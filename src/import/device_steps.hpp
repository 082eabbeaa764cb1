// Times a trace's steps by when the GPU finished them, since the host may run many steps ahead of it.
#pragma once

#include "timeline/device/trace.hpp"

namespace stallwatch {

struct PacedSteps {
  std::vector<PhaseStart> phases;
  std::vector<Nanos> ends;
};

// Returns the host's own times if the GPU kept pace. Otherwise each step's phases move to where the GPU began that
// step, and the host's lead counts as a wait at its end.
PacedSteps pace_steps(Trace& trace, const std::vector<Nanos>& host_ends);

}  // namespace stallwatch
