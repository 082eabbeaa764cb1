#include <cmath>
#include <format>
#include <ftxui/screen/string.hpp>
#include <ranges>
#include <utility>

#include "analysis/facts/imported_logs.hpp"
#include "analysis/report.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"
#include "dashboard/chart.hpp"
#include "dashboard/views.hpp"
#include "view/phase_chart.hpp"
#include "view/prediction.hpp"
#include "view/run_summary.hpp"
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

Element labelled_row(std::string_view name, Element content) {
  return hbox({label("  "), label(name, static_cast<int>(kLabelWidth) - 2) | dim, std::move(content)});
}

Element labelled_row(std::string_view name, const std::string& text, int width) {
  return labelled_row(name, label(text, width - static_cast<int>(kLabelWidth) - 1));
}

Elements list_speed(const Report& report, int width) {
  const Throughput speed = report.throughput.value_or(Throughput{});
  std::vector<std::string> parts;
  if (speed.tokens_per_s) parts.push_back(format_rate(*speed.tokens_per_s) + " tokens/s");
  if (speed.padding_share) parts.push_back(format_percent(*speed.padding_share) + " padding");
  if (speed.samples_per_s) parts.push_back(format_rate(*speed.samples_per_s) + " samples/s");
  if (parts.empty()) return {};
  return {labelled_row("Speed", join(parts, "  "), width)};
}

// Lists the shares of the run, the largest first, so that a narrow terminal cuts only the smallest.
Elements list_phases(const Report& report, int width) {
  if (!report.training || report.training->by_rank.empty()) return {};
  const auto& shares = report.training->by_rank[report.training->lead].phases;
  auto phases = std::views::iota(std::size_t{0}, kReportedPhases) | std::ranges::to<std::vector>();
  std::ranges::stable_sort(phases, std::greater{}, [&](std::size_t phase) { return shares[phase]; });
  std::vector<std::string> parts;
  for (const std::size_t phase : phases) {
    if (shares[phase] >= 0.005)
      parts.push_back(std::format("{} {}", name_phase(*report.training, phase), format_percent(*shares[phase])));
  }
  return {labelled_row("Phases", join(parts, "  "), width)};
}

// Gives the verdict's own fix, or its advice if it has none.
Elements list_best_fix(const Report& report, int width) {
  if (report.verdict.fixes.empty()) {
    const std::string remedy = explain_verdict(report).remedy;
    return remedy.empty() ? Elements{} : Elements{labelled_row("Try", remedy, width)};
  }
  const Fix& fix = report.verdict.fixes.front();
  const std::string code = code_of(fix);
  return {labelled_row("Fix",
                       std::format("{}: {}", code.empty() || code.contains('\n') ? describe_fix(fix) : code,
                                   fix.prediction.gain.transform(describe_gain).value_or("the gain is untested")),
                       width) |
          color(Color::Green)};
}

Elements list_unchecked(const Report& report, int width) {
  const auto names =
      describe_unchecked(report) | std::views::transform(&UncheckedText::what) | std::ranges::to<std::vector>();
  if (names.empty() || has_failed(report)) return {};
  return {labelled_row("Unchecked", join(names, ", ") + "; `stallwatch report` says how", width)};
}

// Wraps the error at any character, so that none of it is cut and its indentation stays.
Elements list_error(const Report& report, int width) {
  const Message* error = find_fatal_error(report);
  Elements rows;
  for (const std::string_view line : split(error != nullptr ? std::string_view(error->text) : "", "\n")) {
    // A wide character takes two glyphs, of which the second is empty.
    const auto glyphs = Utf8ToGlyphs(printable(line));
    for (const auto piece : glyphs | std::views::chunk(std::max(width - 4, 1)))
      rows.push_back(label("  " + (piece | std::views::join | std::ranges::to<std::string>())) | color(Color::Red));
  }
  return rows;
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
  const Message* error = find_fatal_error(report);
  Elements rows;
  for (const Message& message : report.messages | std::views::reverse) {
    if (rows.size() >= most) break;
    if (error != nullptr && message.text == error->text) continue;
    const Element row = label(std::format("  {} {}", format_clock(message.time_s), message.text), width - 1);
    rows.insert(rows.begin(), message.level == "error" ? row | color(Color::Red) : row | dim);
  }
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
  for (const char* name = "Unchecked"; const UncheckedText& each : describe_unchecked(report))
    add_labelled(advice, std::exchange(name, ""), std::format("{}: {}", each.what, each.how), 2, kColoured);
  advice.emplace_back();
  std::ranges::move(styled(advice), std::back_inserter(rows));
  const int left = size.rows - static_cast<int>(rows.size());
  if (left >= 8 && !run.history.phases.empty())
    rows.push_back(draw_tracks("%", run.history.phases, {size.columns, left}));
  return sized(vbox(std::move(rows)), size);
}

}  // namespace

const Message* find_fatal_error(const Report& report) {
  return has_died(report) && !report.final_errors.empty() ? report.final_errors.data() : nullptr;
}

Element draw_training(const State& state, Size size, HitMap& hit_map) {
  constexpr int kFewestChartRows = 6;
  const RunView& run = *state.shown();
  const Report& report = *run.report;
  const bool is_tall = size.rows >= 30;
  const bool has_side_panel = size.columns >= kWide + 20 && report.training && !report.training->by_rank.empty();
  Elements below = list_messages(report, size.columns, is_tall ? 5 : size.rows >= 18 ? 2 : 1);
  std::ranges::move(list_gaps(run), std::back_inserter(below));
  below.push_back(draw_machine(run, size.columns));
  int rows_left = size.rows - 1 - static_cast<int>(below.size());

  // The error comes first, and takes the chart's rows if it needs them.
  Elements error = list_error(report, size.columns);
  const int error_rows = std::min(static_cast<int>(error.size()), std::max(rows_left, 2));
  Elements above{scrolled(std::move(error), state.controls.scroll, error_rows, hit_map),
                 draw_progress(run, size.columns)};
  rows_left -= error_rows;
  for (const auto list : {list_phases, list_speed, list_best_fix, list_unchecked}) {
    if (rows_left <= kFewestChartRows || (has_side_panel && list != list_speed)) continue;
    for (Element& row : list(report, size.columns)) {
      above.push_back(std::move(row));
      --rows_left;
    }
  }

  const Size charts{.columns = size.columns - (has_side_panel ? static_cast<int>(kScreenWidth) + 2 : 0),
                    .rows = std::max(rows_left, 0)};
  const int small_chart_rows =
      is_tall && (run.curves.contains("lr") || run.curves.contains("grad_norm")) ? std::max(charts.rows / 4, 1) : 1;
  Element middle = error_rows > 0 && charts.rows < kFewestChartRows
                       ? sized(emptyElement(), charts)
                       : vbox({draw_loss(state, {charts.columns, std::max(charts.rows - small_chart_rows, 0)}, hit_map),
                               draw_lr_and_grad_norm(run, {charts.columns, small_chart_rows})});
  if (has_side_panel)
    middle = hbox({middle, separator() | dim, draw_diagnosis(run, {static_cast<int>(kScreenWidth) + 1, charts.rows})});
  return vbox({vbox(std::move(above)), middle, vbox(std::move(below))});
}

}  // namespace stallwatch::dashboard
