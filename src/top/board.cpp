#include "top/board.hpp"

#include <algorithm>
#include <ranges>

#include "dashboard/input.hpp"
#include "events/clock.hpp"

namespace stallwatch::top {

void Board::take_names() {
  const std::string was_first = scene.names.empty() ? "" : scene.names.front();
  scene.names = list.names();
  scene.stale = list.trouble();
  dashboard::keep_in_sight(scene, was_first);
  has_changed_ = true;
}

void Board::look() {
  if (list.refresh()) take_names();
  for (OpenRun* run : in_sight_) run->look();
  arrange();
}

void Board::select(const std::string& name) {
  list.include(name);
  take_names();
  scene.controls.selected = name;
  scene.controls.followed.clear();
  scene.controls.zoom.reset();
  arrange();
}

void Board::arrange() {
  constexpr std::size_t kMostKept = 32;
  dashboard::keep_in_sight(scene, "");
  const dashboard::Controls& controls = scene.controls;
  std::vector<std::string> wanted{controls.shown()};
  wanted.insert(wanted.end(), controls.overlaid.begin(), controls.overlaid.end());
  std::ranges::copy(scene.names | std::views::drop(controls.first_row) | std::views::take(scene.list_rows()),
                    std::back_inserter(wanted));
  const std::vector<OpenRun*> before = std::exchange(in_sight_, {});
  scene.runs.clear();
  for (const std::string& name : wanted) {
    if (name.empty() || scene.runs.contains(name)) continue;
    auto& [date, run] = open_[name];
    const bool is_new = std::exchange(date, list.date(name)) != list.date(name) || !run;
    if (is_new) run = std::make_unique<OpenRun>(list.at(name));
    if (is_new || !std::ranges::contains(before, run.get())) run->look();
    in_sight_.push_back(run.get());
    scene.runs[name] = &run->view();
  }
  if (open_.size() > in_sight_.size() + kMostKept)
    std::erase_if(
        open_, [&](const auto& run) { return !scene.runs.contains(run.first) && !run.second.second->is_replaying(); });
  const std::string zoomed = controls.zoom ? scene.charted_metric() : "";
  for (OpenRun* run : in_sight_) {
    const bool is_shown = run->view().name == controls.shown();
    const bool is_charted = is_shown || controls.overlaid.contains(run->view().name);
    run->set_need({.is_charted = is_charted,
                   .is_shown = is_shown,
                   .is_live_detail =
                       is_shown && (scene.tab() == dashboard::Tab::pipeline || scene.tab() == dashboard::Tab::system),
                   .zoomed_metric = is_charted ? zoomed : "",
                   .zoom = controls.zoom.value_or(StepRange{})});
  }
}

bool Board::work(Nanos longest) {
  const Nanos began = monotonic_now();
  // Every run has its row before the shown one has all its points.
  const auto is_unread = [](const OpenRun* run) { return !run->view().report; };
  while (std::ranges::any_of(in_sight_ | std::views::filter(is_unread), &OpenRun::work) ||
         std::ranges::any_of(in_sight_, &OpenRun::work)) {
    if (monotonic_now() - began >= longest) return true;
  }
  return false;
}

bool Board::replay(bool is_for_any) {
  if (std::ranges::any_of(in_sight_, &OpenRun::is_replaying)) return true;
  const auto candidates =
      std::span(in_sight_).first(is_for_any ? in_sight_.size() : std::min<std::size_t>(in_sight_.size(), 1));
  const auto due = std::ranges::find_if(candidates, &OpenRun::wants_a_replay);
  if (due != candidates.end()) (*due)->begin_replay();
  return due != candidates.end();
}

bool Board::take_change() {
  const bool has_any_run = std::ranges::count_if(in_sight_, &OpenRun::take_change) > 0;
  return std::exchange(has_changed_, false) || has_any_run;
}

}  // namespace stallwatch::top
