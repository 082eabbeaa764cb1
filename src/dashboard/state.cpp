#include "dashboard/state.hpp"

#include <algorithm>
#include <ranges>

#include "base/text.hpp"

namespace stallwatch::dashboard {

const RunView* State::find(const std::string& name) const {
  const auto run = runs.find(name);
  return run != runs.end() ? run->second : nullptr;
}

const RunView* State::shown() const {
  const RunView* run = find(controls.shown());
  return run != nullptr && run->report ? run : nullptr;
}

std::vector<const RunView*> State::charted() const {
  std::vector<const RunView*> all;
  if (shown() != nullptr) all.push_back(shown());
  for (const std::string& name : controls.overlaid) {
    if (const RunView* run = find(name); run != nullptr && run->report && run != shown()) all.push_back(run);
  }
  return all;
}

std::size_t State::list_rows() const {
  return std::min(names.size(), static_cast<std::size_t>(std::max(size.rows / 6, 1)));
}

Tab State::tab() const {
  if (controls.tab || shown() == nullptr) return controls.tab.value_or(Tab::training);
  const Report& report = *shown()->report;
  if (report.training || report.run.state == "failed" || report.run.state == "lost") return Tab::training;
  return report.run.source == Source::log ? Tab::metrics : Tab::pipeline;
}

std::vector<std::string> State::metrics() const {
  constexpr std::array kUsual{"loss", "eval_loss", "lr", "grad_norm"};
  std::set<std::string> all;
  const std::string filter = lowercase(controls.filter);
  for (const RunView* run : charted()) {
    for (const MetricTotals& metric : run->report->metrics) {
      if (lowercase(metric.name).contains(filter)) all.insert(metric.name);
    }
  }
  std::vector<std::string> sorted;
  for (const char* usual : kUsual) {
    if (all.erase(usual) > 0) sorted.emplace_back(usual);
  }
  sorted.insert(sorted.end(), all.begin(), all.end());
  return sorted;
}

std::string State::charted_metric() const {
  if (shown() == nullptr || (tab() != Tab::metrics && tab() != Tab::training)) return "";
  if (tab() == Tab::metrics) {
    const auto all = metrics();
    return std::ranges::contains(all, controls.metric) ? controls.metric : all.empty() ? "" : all.front();
  }
  // Some trainers log only the parts of their loss.
  const auto& all = shown()->report->metrics;
  const auto best = std::ranges::max_element(all, {}, [](const MetricTotals& metric) {
    return std::pair{metric.name == "loss", lowercase(metric.name).contains("loss") ? metric.count : 0};
  });
  return best != all.end() && lowercase(best->name).contains("loss") ? best->name : "";
}

std::optional<StepRange> State::charted_steps() const {
  std::optional<StepRange> steps;
  for (const std::string metric = charted_metric(); const RunView* run : charted()) {
    const auto curve = run->curves.find(metric);
    if (curve == run->curves.end()) continue;
    const StepRange own = curve->second.whole->steps();
    steps = {std::min(own.first, steps.value_or(own).first), std::max(own.last, steps.value_or(own).last)};
  }
  return steps;
}

}  // namespace stallwatch::dashboard
