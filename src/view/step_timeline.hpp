// One step of a trace as bars in lanes, for the page.
#pragma once

#include "timeline/profile/step_trace.hpp"
#include "view/json/parts.hpp"

namespace stallwatch {

// Returns {length_ms, lanes: [{name, bars: [[begin_ms, length_ms, name, kind]]}]}, with only the longest bars.
Json describe_step_timeline(StepTrace traced);

}  // namespace stallwatch
