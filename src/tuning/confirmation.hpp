// Measures the winners together, afresh, since the best of many noisy trials overstates their gain.
#pragma once

#include "tuning/block_timer.hpp"
#include "tuning/search.hpp"

namespace stallwatch::tuning {

// Replaces the speedups in `tuning` with confirmed ones, and drops the winners that fail. `first_losses` are those of
// an untuned launch. Throws LaunchEnded if time runs out or the user interrupts.
void confirm_winners(TrialJob& job, BlockTimer& timer, const SearchPlan& plan, Tuning& tuning,
                     std::vector<double> first_losses);

// Returns the seconds that the search should leave for that.
double time_to_confirm(BlockTimer& timer, const SearchPlan& plan, const Tuning& tuning);

void drop_winners(Tuning& tuning, const std::function<bool(const Trial&)>& is_dropped, const Rejection& rejection);

}  // namespace stallwatch::tuning
