#include "top/updater.hpp"

#include <algorithm>
#include <ranges>

#include "dashboard/input.hpp"
#include "events/clock.hpp"

namespace stallwatch::top {

void Updater::take_names() {
  const std::string was_first = state.names.empty() ? "" : state.names.front();
  state.names = list.names();
  state.stale = list.error();
  dashboard::keep_selection_visible(state, was_first);
  has_changed_ = true;
}

void Updater::poll() {
  if (list.refresh()) take_names();
  for (OpenRun* run : visible_) run->poll();
  update_visible_runs();
}

void Updater::select(const std::string& name) {
  list.include(name);
  take_names();
  state.controls.selected = name;
  state.controls.followed.clear();
  state.controls.zoom.reset();
  update_visible_runs();
}

void Updater::update_visible_runs() {
  constexpr std::size_t kMostKept = 32;
  dashboard::keep_selection_visible(state, "");
  const dashboard::Controls& controls = state.controls;
  std::vector<std::string> wanted{controls.shown()};
  wanted.insert(wanted.end(), controls.overlaid.begin(), controls.overlaid.end());
  std::ranges::copy(state.names | std::views::drop(controls.first_row) | std::views::take(state.list_rows()),
                    std::back_inserter(wanted));
  const std::vector<OpenRun*> before = std::exchange(visible_, {});
  state.runs.clear();
  for (const std::string& name : wanted) {
    if (name.empty() || state.runs.contains(name)) continue;
    auto& [date, run] = open_[name];
    const bool is_new = std::exchange(date, list.date(name)) != list.date(name) || !run;
    if (is_new) run = std::make_unique<OpenRun>(list.at(name));
    if (is_new || !std::ranges::contains(before, run.get())) run->poll();
    visible_.push_back(run.get());
    state.runs[name] = &run->view();
  }
  if (open_.size() > visible_.size() + kMostKept)
    std::erase_if(
        open_, [&](const auto& run) { return !state.runs.contains(run.first) && !run.second.second->is_replaying(); });
  const std::string zoomed = controls.zoom ? state.charted_metric() : "";
  for (OpenRun* run : visible_) {
    const bool is_shown = run->view().name == controls.shown();
    const bool is_charted = is_shown || controls.overlaid.contains(run->view().name);
    run->require({.is_charted = is_charted,
                  .is_shown = is_shown,
                  .is_live_detail =
                      is_shown && (state.tab() == dashboard::Tab::pipeline || state.tab() == dashboard::Tab::system),
                  .zoomed_metric = is_charted ? zoomed : "",
                  .zoom = controls.zoom.value_or(StepRange{})});
  }
}

bool Updater::work(Nanos longest) {
  const Nanos began = monotonic_now();
  // Every run gets its row in the list before the shown run's points are loaded.
  const auto is_unread = [](const OpenRun* run) { return !run->view().report; };
  while (std::ranges::any_of(visible_ | std::views::filter(is_unread), &OpenRun::work) ||
         std::ranges::any_of(visible_, &OpenRun::work)) {
    if (monotonic_now() - began >= longest) return true;
  }
  return false;
}

bool Updater::replay(bool is_for_any) {
  if (std::ranges::any_of(visible_, &OpenRun::is_replaying)) return true;
  const auto candidates =
      std::span(visible_).first(is_for_any ? visible_.size() : std::min<std::size_t>(visible_.size(), 1));
  const auto due = std::ranges::find_if(candidates, &OpenRun::wants_a_replay);
  if (due != candidates.end()) (*due)->begin_replay();
  return due != candidates.end();
}

bool Updater::take_change() {
  const bool has_any_run = std::ranges::count_if(visible_, &OpenRun::take_change) > 0;
  return std::exchange(has_changed_, false) || has_any_run;
}

}  // namespace stallwatch::top
