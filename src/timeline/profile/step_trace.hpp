// The single events of a profile, of a window of `--kernels` or of an imported trace.
#pragma once

#include "timeline/device/trace.hpp"
#include "timeline/profile/profile.hpp"

namespace stallwatch {

struct StepTrace {
  ProfileFacts facts;
  Names names;
  Trace trace;
};

// Sums the trace's whole steps by module and operator. It sorts the trace, and fills in the rest of `facts`.
Profile sum_profile(ProfileFacts facts, Trace& trace, const Names& names);

}  // namespace stallwatch
