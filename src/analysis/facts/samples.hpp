// What a stage's samples say of its working time. Each share is 0 where there are too few samples to tell.
#pragma once

#include "timeline/known_frames.hpp"
#include "timeline/totals.hpp"

namespace stallwatch {

// Returns the share of the stage's stack samples that were inside the known frame of that name.
double known_share(const Totals& stretch, const std::string& stage, std::string_view frame);

// These two divide the time in which the stage was on a core: with the GIL, and without it.
double python_share(const StageTotals& stage);
double native_share(const StageTotals& stage);

}  // namespace stallwatch
