#include "dashboard/views.hpp"
#include "view/profile.hpp"

namespace stallwatch::dashboard {

Element draw_profile_view(const State& state, Size size, HitMap& hit_map) {
  constexpr std::size_t kMostRows = 30;
  const RunView& run = *state.shown();
  Lines lines = draw_profile(*run.report, kMostRows, kColoured);
  if (lines.empty()) {
    add_labelled(lines, "Profile",
                 run.is_running() ? "None yet. `stallwatch profile " + run.name + "` takes one of a PyTorch job."
                                  : "None. `stallwatch run --profile` takes one of a PyTorch job.",
                 2, kColoured);
  }
  lines.emplace_back();
  std::ranges::move(draw_breakdown(*run.report, kColoured), std::back_inserter(lines));
  return scrolled(styled(lines), state.controls.scroll, size.rows, hit_map);
}

}  // namespace stallwatch::dashboard
