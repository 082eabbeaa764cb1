// What the totals tell the replay about a job, and when they rule a replay out.
#pragma once

#include "analysis/facts/facts.hpp"
#include "replay/extract/extract.hpp"

namespace stallwatch {

// Returns why the job cannot be replayed, or nothing if it can.
std::optional<Decline> find_obstacle(const Facts& facts);

// The job must have no obstacle. The caller sets the window.
replay::ReplayConfig make_replay_config(const Facts& facts);

}  // namespace stallwatch
