#include <format>
#include <ranges>

#include "base/text.hpp"
#include "dashboard/chart.hpp"
#include "dashboard/views.hpp"

namespace stallwatch::dashboard {
namespace {

using namespace ftxui;

const MetricTotals* find_metric(const RunView& run, const std::string& name) {
  const auto metric = std::ranges::find(run.report->metrics, name, &MetricTotals::name);
  return metric != run.report->metrics.end() ? &*metric : nullptr;
}

Element draw_names(const State& state, const std::string& chosen, Size size, HitMap& hit_map) {
  constexpr int kValueWidth = 10;
  const auto names = state.metrics();
  const bool has_values = size.columns >= 30;
  const std::string& filter = state.controls.filter;
  Elements rows{
      label(std::format(" {}{}", format_count(std::ssize(names), "metric"), filter.empty() ? "" : ": " + filter),
            size.columns) |
      dim};
  const auto page = std::max(size.rows - 1, 1);
  const auto first = (std::ranges::find(names, chosen) - names.begin()) / page * page;
  for (const std::string& name : names | std::views::drop(first) | std::views::take(page)) {
    const MetricTotals* metric = has_values ? find_metric(*state.shown(), name) : nullptr;
    const Element row = hbox(
        {label((name == chosen ? "▶" : " ") + name, size.columns - (has_values ? kValueWidth : 0)),
         label(has_values ? std::format("{:>{}}", metric != nullptr ? format_value(metric->last) : "-", kValueWidth)
                          : "")});
    rows.push_back(hit_map.mark(name == chosen ? row | inverted : row, Target::Kind::metric, name));
  }
  return sized(vbox(std::move(rows)), size);
}

std::string describe(const MetricTotals& metric) {
  std::string text = "  last " + format_value(metric.last);
  if (metric.count > metric.nonfinite)
    text += std::format("  min {}  max {}", format_value(metric.min), format_value(metric.max));
  return text + (metric.nonfinite > 0 ? std::format("  {} NaN in ", metric.nonfinite) : "  ") +
         format_count(metric.count, "point");
}

}  // namespace

Element draw_metrics(const State& state, Size size, HitMap& hit_map) {
  const std::string name = state.charted_metric();
  if (name.empty()) {
    const std::string& filter = state.controls.filter;
    return label(filter.empty() ? "This run has no metrics." : std::format("No metric matches '{}'.", filter)) | dim |
           center;
  }
  const Size list{.columns = std::clamp(size.columns / 4, 10, 44), .rows = size.rows};
  const auto runs = state.charted();
  std::vector<Plot> plots;
  Elements figures;
  for (const RunView* run : runs) {
    const auto curve = run->curves.find(name);
    const MetricTotals* metric = find_metric(*run, name);
    if (curve == run->curves.end() || metric == nullptr) continue;
    figures.push_back(label((runs.size() > 1 ? std::format("  {}", plots.size() + 1) : "") + describe(*metric)) |
                      color(kColours[plots.size() % kColours.size()]));
    plots.push_back({.label = run->name, .curve = curve->second.best()});
  }
  const Size chart{.columns = size.columns - list.columns - 1, .rows = size.rows - static_cast<int>(figures.size())};
  figures.insert(figures.begin(), draw_chart(std::string(trim(fit(name, static_cast<std::size_t>(chart.columns / 2)))),
                                             plots, axes_of(state.controls), chart, &hit_map));
  return hbox({draw_names(state, name, list, hit_map), separator() | dim,
               sized(vbox(std::move(figures)), {chart.columns, size.rows})});
}

}  // namespace stallwatch::dashboard
