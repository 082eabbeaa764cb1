// Draws the run list and the five views. A view may be drawn only if `shown()` is not null.
#pragma once

#include "dashboard/parts.hpp"

namespace stallwatch::dashboard {

// The list takes `list_rows()` rows and one more for its header.
Element draw_runs(const State& state, HitMap& hit_map);

Element draw_training(const State& state, Size size, HitMap& hit_map);
Element draw_pipeline(const State& state, Size size, HitMap& hit_map);
Element draw_system(const State& state, Size size, HitMap& hit_map);
Element draw_metrics(const State& state, Size size, HitMap& hit_map);
Element draw_profile_view(const State& state, Size size, HitMap& hit_map);

// Returns the error that ended the job, or null.
const Message* find_fatal_error(const Report& report);

// Returns a heading and a row for each of the best fixes, or why there is none.
Elements list_fixes(const Report& report, int width, std::size_t most);

}  // namespace stallwatch::dashboard
