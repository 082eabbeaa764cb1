// Which stages carry the job's items, as against monitors, timers and those that have done their part.
#pragma once

#include "analysis/facts/pipeline.hpp"

namespace stallwatch {

// Sets `carries_items` on the stages of the one connected part of the graph where most happens.
void mark_main_flow(PipelineReport& pipeline, const Totals& steady);

}  // namespace stallwatch
