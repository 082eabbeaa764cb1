// What the totals tell a replay, and when they rule one out.
#pragma once

#include "analysis/prediction/predictor.hpp"
#include "replay/extract/extract.hpp"

namespace stallwatch {

// Empty if there is nothing against a replay.
std::string find_obstacle(const Groundwork& ground);

// Without its window.
replay::ReplayConfig write_brief(const Groundwork& ground);

}  // namespace stallwatch
