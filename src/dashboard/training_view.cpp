#include <cmath>
#include <format>
#include <ranges>

#include "analysis/facts/imported_logs.hpp"
#include "analysis/report.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"
#include "dashboard/chart.hpp"
#include "dashboard/views.hpp"
#include "view/phase_chart.hpp"
#include "view/text.hpp"

namespace stallwatch::dashboard {
namespace {

using namespace ftxui;

const Curve* find_curve(const RunView& run, const std::string& name) {
  const auto curve = run.curves.find(name);
  return curve != run.curves.end() ? curve->second.best() : nullptr;
}

std::string latest_of(const Report& report, const std::string& name) {
  const auto metric = std::ranges::find(report.metrics, name, &MetricTotals::name);
  return metric != report.metrics.end() ? format_value(metric->last) : "unknown";
}

Element draw_progress(const RunView& run, int width) {
  const Report& report = *run.report;
  if (!report.training) return heading("No training steps were recorded.");
  const Training& training = *report.training;
  const auto total = training.total_steps;
  const std::string lead = std::format("  {} {}{} ", step_unit(report.run), training.steps,
                                       total              ? std::format(" of {}", *total)
                                       : run.is_running() ? " of unknown"
                                                          : "");
  std::string rest = total ? std::format(" {:.0f}%", std::floor(100 * ratio(training.steps, *total))) : "";
  if (run.is_running()) rest += "  ETA " + (training.eta_s ? format_clock(*training.eta_s) : "unknown");
  if (training.epoch && step_unit(report.run) != "epoch")
    rest += std::format("  epoch {:.4g}", std::round(*training.epoch * 100) / 100);
  if (report.throughput && report.throughput->per_s)
    rest += std::format("  {} {}s/s", format_rate(*report.throughput->per_s), report.throughput->unit);
  const int room = width - static_cast<int>(lead.size() + rest.size()) - 1;
  return hbox({label(lead) | bold, total && room >= 5 ? bar(ratio(training.steps, *total), room) : emptyElement(),
               label(rest, static_cast<int>(rest.size()) + std::min(room, 0))});
}

Element draw_loss(const State& state, Size size, HitMap& hit_map) {
  const RunView& run = *state.shown();
  const std::string name = state.charted_metric();
  std::vector<Plot> plots;
  for (const RunView* each : state.charted()) {
    if (const Curve* curve = find_curve(*each, name))
      plots.push_back(
          {.label = (each == &run ? name : each->name) + ' ' + latest_of(*each->report, name), .curve = curve});
  }
  // Ultralytics has train/box_loss and val/box_loss.
  const std::string evaluation = name.starts_with("train/") ? "val" + name.substr(name.find('/')) : "eval_loss";
  if (const Curve* curve = find_curve(run, evaluation); curve != nullptr && evaluation != name)
    plots.push_back({.label = evaluation + ' ' + latest_of(*run.report, evaluation), .curve = curve, .as_dots = true});
  if (plots.empty()) return sized(label(name.empty() ? "No loss has been logged." : "Loading…") | dim | center, size);
  return draw_chart("", plots, axes_of(state.controls), size, &hit_map);
}

Element draw_lr_and_grad_norm(const RunView& run, Size size) {
  Elements halves;
  for (const std::string name : {"lr", "grad_norm"}) {
    const Curve* curve = find_curve(run, name);
    const std::string text = name + ' ' + latest_of(*run.report, name);
    const Size half{.columns = size.columns / 2, .rows = size.rows};
    if (curve != nullptr && size.rows > 1) {
      halves.push_back(draw_chart("", {{.label = text, .curve = curve}}, {}, half));
    } else {
      const int lead = static_cast<int>(name.size()) + 12;
      halves.push_back(
          sized(hbox({label("  " + text, lead),
                      curve != nullptr ? draw_sparkline(*curve, half.columns - lead - 1) : emptyElement()}),
                half));
    }
  }
  return hbox(std::move(halves));
}

Elements list_messages(const Report& report, int width, std::size_t most) {
  const bool has_failed = has_died(report);
  const auto errors = std::ranges::find_last(report.messages, "error", &Message::level);
  const Message* ending = has_failed && !errors.empty() ? &errors.front() : nullptr;
  Elements rows;
  for (const Message& message : report.messages | std::views::reverse) {
    if (rows.size() + (ending != nullptr ? 1 : 0) >= most) break;
    if (&message == ending) continue;
    const Element row = label(std::format("  {} {}", format_clock(message.time_s), message.text), width - 1);
    rows.insert(rows.begin(), message.level == "error" ? row | color(Color::Red) : row | dim);
  }
  for (const std::string& line :
       wrap(ending != nullptr ? "Error: " + ending->text : "", static_cast<std::size_t>(width - 3), 2))
    rows.push_back(label("  " + line) | bold | color(Color::Red));
  return rows;
}

Element draw_machine(const RunView& run, int width) {
  const Report& report = *run.report;
  std::vector<std::string> parts;
  if (!report.run.hosts.empty()) parts.push_back(join(report.run.hosts, ", "));
  if (!report.gpus.empty() && report.gpus.front().name)
    parts.push_back(std::format("{}× {}", report.gpus.size(), *report.gpus.front().name));
  std::vector<std::string> figures{report.cost ? format_dollars(report.cost->usd_per_hour) + "/h" : "no price"};
  figures.push_back(!run.is_running()     ? describe_outcome(report.run)
                    : report.run.is_timed ? "up " + format_clock(report.run.wall_s)
                                          : "uptime unknown");
  if (const auto& cost = report.cost) {
    figures.push_back(
        "spent " + format_dollars(cost->spent_usd) +
        (run.is_running() && cost->projected_usd ? " of about " + format_dollars(*cost->projected_usd) : ""));
  }
  const std::string machine = printable(join(parts, ", "));
  const std::string rest = printable(join(figures, "  "));
  const int room =
      std::min(static_cast<int>(display_width(machine)), width - static_cast<int>(display_width(rest)) - 5);
  return hbox({label("  "), room > 0 ? hbox({label(machine, room) | bold, label("  ")}) : emptyElement(), label(rest)});
}

Elements list_gaps(const RunView& run) {
  const Quality& quality = run.report->quality;
  std::vector<std::string> parts;
  if (run.unread_points > 0) parts.push_back(format_count(run.unread_points, "point") + " still loading");
  if (quality.dropped_events > 0) parts.push_back(format_count(quality.dropped_events, "event") + " dropped");
  if (quality.damaged_blocks > 0) parts.push_back(format_count(quality.damaged_blocks, "block") + " damaged");
  if (run.report->run.state == "lost") parts.emplace_back("the recorder died, but the job may still be running");
  if (parts.empty()) return {};
  return {label("  " + join(parts, "; ")) | color(Color::Magenta)};
}

Element draw_diagnosis(const RunView& run, Size size) {
  const Report& report = *run.report;
  Elements rows = styled(draw_phases(*report.training, 10, kColoured));
  rows.push_back(label(""));
  std::ranges::move(list_fixes(report, size.columns, 3), std::back_inserter(rows));
  Lines advice{""};
  add_labelled(advice, "Evidence", explain_verdict(report).evidence, 4, kColoured);
  add_labelled(advice, "Try", explain_verdict(report).remedy, 4, kColoured);
  advice.emplace_back();
  std::ranges::move(styled(advice), std::back_inserter(rows));
  const int left = size.rows - static_cast<int>(rows.size());
  if (left >= 8 && !run.history.phases.empty())
    rows.push_back(draw_tracks("%", run.history.phases, {size.columns, left}));
  return sized(vbox(std::move(rows)), size);
}

}  // namespace

Element draw_training(const State& state, Size size, HitMap& hit_map) {
  const RunView& run = *state.shown();
  const bool is_tall = size.rows >= 30;
  Elements below = list_messages(*run.report, size.columns, is_tall ? 5 : size.rows >= 12 ? 2 : 1);
  std::ranges::move(list_gaps(run), std::back_inserter(below));
  below.push_back(draw_machine(run, size.columns));
  const bool has_side_panel =
      size.columns >= kWide + 20 && run.report->training && !run.report->training->by_rank.empty();
  const Size charts{.columns = size.columns - (has_side_panel ? static_cast<int>(kScreenWidth) + 2 : 0),
                    .rows = size.rows - 1 - static_cast<int>(below.size())};
  const int small_chart_rows =
      is_tall && (run.curves.contains("lr") || run.curves.contains("grad_norm")) ? charts.rows / 4 : 1;
  Element middle = vbox({draw_loss(state, {charts.columns, std::max(charts.rows - small_chart_rows, 0)}, hit_map),
                         draw_lr_and_grad_norm(run, {charts.columns, small_chart_rows})});
  if (has_side_panel)
    middle = hbox({middle, separator() | dim, draw_diagnosis(run, {static_cast<int>(kScreenWidth) + 1, charts.rows})});
  return vbox({draw_progress(run, size.columns), middle, vbox(std::move(below))});
}

}  // namespace stallwatch::dashboard
