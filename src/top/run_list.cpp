#include "top/run_list.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

namespace stallwatch::top {

namespace fs = std::filesystem;

RunList::RunList(fs::path home, const std::vector<std::string>& wanted)
    : home_(std::move(home)), lists_all_(wanted.empty()) {
  for (const std::string& each : wanted) {
    RunLocation location = find_run(home_, each);
    if (runs_.contains(location.name) && at(location.name).summaries != location.summaries) location.name = each;
    runs_.try_emplace(location.name, location, -std::ssize(runs_));  // This keeps the order given.
  }
}

void RunList::include(const std::string& name) {
  if (const auto run = run_in(home_ / name)) runs_[name] = {.location = *run, .date = date_of(*run)};
}

bool RunList::read_folder() {
  std::set<std::string> there;
  bool has_changed = false;
  for (const auto& entry : fs::directory_iterator(home_)) {
    const std::string name = entry.path().filename();
    there.insert(name);
    const auto known = runs_.find(name);
    if (name.starts_with('.') || (known != runs_.end() && known->second.date != 0)) continue;
    const bool is_new = known == runs_.end();
    include(name);
    has_changed = has_changed || (runs_.contains(name) && (is_new || date(name) != 0));
  }
  return std::erase_if(runs_, [&](const auto& run) { return !there.contains(run.first); }) > 0 || has_changed;
}

bool RunList::refresh() {
  constexpr int kPollsAfterAChange = 4;
  constexpr int kTicksBetweenPolls = 20;
  if (!lists_all_) return false;
  const std::string before = std::exchange(error_, "");
  try {
    if (runs_.empty() && !fs::exists(home_)) return !before.empty();
    if (const auto time = fs::last_write_time(home_); std::exchange(changed_at_, time) != time || !before.empty())
      polls_left_ = kPollsAfterAChange;
    if (polls_left_ == 0 && ++ticks_ % kTicksBetweenPolls != 0) return false;
    polls_left_ = std::max(polls_left_ - 1, 0);
    return read_folder() || !before.empty();
  } catch (const fs::filesystem_error& error) {
    error_ = "cannot list the runs: " + error.code().message();
    return error_ != before;
  }
}

std::vector<std::string> RunList::names() const {
  auto all = runs_ | std::views::transform([](const auto& run) { return std::pair{run.second.date, &run.first}; }) |
             std::views::reverse | std::ranges::to<std::vector>();
  std::ranges::stable_sort(all, std::greater{}, [](const auto& run) { return run.first; });
  return all | std::views::transform([](const auto& run) { return *run.second; }) | std::ranges::to<std::vector>();
}

}  // namespace stallwatch::top
