#include <format>

#include "analysis/facts/imported_logs.hpp"
#include "base/text.hpp"
#include "dashboard/views.hpp"
#include "view/text.hpp"

namespace stallwatch::dashboard {
namespace {

using namespace ftxui;

constexpr std::size_t kColumns = 7;
using Cells = std::array<std::string, kColumns>;

std::array<int, kColumns> choose_widths(int columns) {
  constexpr int kMarksAndGaps = 4 + kColumns;
  if (columns < 76) return {columns - 32, 8, 0, 0, 0, 17, 0};
  const int spare = columns - kMarksAndGaps - 69;
  const int name = std::min(spare / 3, 24);
  const int machine = std::min(spare / 6, 24);
  const int activity = std::min(spare / 4, 26);
  return {15 + name, 8, 6, 7 + machine, 13 + activity, 13 + spare - name - machine - activity, 7};
}

// Runs of one script differ in how their names end.
std::string shorten(const std::string& name, int width) {
  constexpr std::size_t kEnd = 6;
  std::string shown = printable(name);
  if (std::cmp_less_equal(display_width(shown), width)) return shown;
  std::size_t end = shown.size() - kEnd;
  while ((shown[end] & 0xc0) == 0x80) ++end;
  return std::string(trim(fit(shown, static_cast<std::size_t>(width) - display_width(shown.substr(end))))) +
         shown.substr(end);
}

std::string describe_activity(const RunView& run, int width) {
  const Report& report = *run.report;
  if (run.is_running() && run.is_asked_to_stop) return "stopping";
  if (const auto& machine = report.run.machine; machine && !machine->has_job_started && !machine->is_settled)
    return machine->state == "ready" ? "setting up" : machine->state;
  std::vector<std::string> parts;
  if (const auto& training = report.training) {
    const std::string count =
        std::format("{}{}", training->steps, training->total_steps ? std::format("/{}", *training->total_steps) : "");
    const std::string phase =
        run.is_running() && !training->by_rank.empty() ? training->by_rank[training->lead].phase : "";
    if (phase == "evaluation" || phase == "checkpoint" || phase.ends_with("compile")) parts.push_back(phase);
    const std::string unit = step_unit(report.run) + ' ';
    parts.push_back((std::cmp_less_equal(unit.size() + count.size(), width) ? unit : "") + count);
  }
  if (const auto& rate = report.throughput; rate && rate->per_s)
    parts.push_back(std::format("{} {}s/s", format_rate(*rate->per_s), rate->unit));
  if (report.run.is_timed) parts.push_back(format_clock(report.run.wall_s));
  while (parts.size() > 1 && std::cmp_greater(join(parts, ", ").size(), width)) parts.pop_back();
  return parts.empty() ? "-" : join(parts, ", ");
}

const char* name_target(Source source) {
  switch (source) {
    case Source::run:
    case Source::bench: return "local";
    case Source::watch: return "watch";
    case Source::trace:
    case Source::log: return "import";
  }
  return "-";
}

Cells describe(const std::string& name, const RunView* run, const std::array<int, kColumns>& widths) {
  const std::string shown = shorten(name, widths[0]);
  if (run == nullptr || !run->report) {
    const bool has_error = run != nullptr && !run->error.empty();
    return {shown, has_error ? "lost" : "…", "", "", has_error ? "unreadable" : "", "", ""};
  }

  const Report& report = *run->report;
  const auto& hosts = report.run.hosts;
  const Finding& verdict = report.verdict;
  const auto& machine = report.run.machine;

  return {shown,
          report.run.state,
          machine ? machine->target : name_target(report.run.source),
          machine && (machine->is_rented() || hosts.empty() || machine->state == "requeued" ||
                      machine->state == "held" || machine->state == "suspended")
              ? machine->state
          : hosts.empty()    ? "-"
          : hosts.size() > 1 ? std::format("{} hosts", hosts.size())
                             : hosts.front(),
          describe_activity(*run, widths[4]),
          widths[5] >= 45 && verdict.cause != Cause::unknown ? explain_verdict(report).summary : abridge(verdict),
          std::format("{:>7}", report.cost ? format_dollars(report.cost->spent_usd) : "-")};
}

Color colour_of(const std::string& state) {
  if (state == "running") return Color::Green;
  return state == "failed" || state == "killed" || state == "lost" ? Color(Color::Red) : Color::Default;
}

Element draw_row(const std::string& prefix, const Cells& cells, const std::array<int, kColumns>& widths,
                 Color state_colour) {
  Elements row{label(prefix)};
  for (std::size_t at = 0; at < kColumns; ++at) {
    if (widths[at] > 0)
      row.insert(row.end(),
                 {label(cells[at], widths[at]) | color(at == 1 ? state_colour : Color::Default), label(" ")});
  }
  return hbox(std::move(row));
}

}  // namespace

Element draw_runs(const State& state, HitMap& hit_map) {
  const Controls& controls = state.controls;
  const auto widths = choose_widths(state.size.columns);
  const std::size_t end = std::min(controls.first_row + state.list_rows(), state.names.size());
  const std::string title = state.list_rows() < state.names.size()
                                ? std::format("RUN {}-{}/{}", controls.first_row + 1, end, state.names.size())
                                : "RUN";
  Elements rows{state.stale.empty()
                    ? draw_row("    ", {title, "STATE", "TARGET", "MACHINE", "ACTIVITY", "VERDICT", "  SPEND"}, widths,
                               Color::Default) |
                          dim
                    : label("  STALE: " + state.stale, state.size.columns) | bold | color(Color::Red)};
  for (std::size_t at = controls.first_row; at < end; ++at) {
    const std::string& name = state.names[at];
    const bool is_selected = name == controls.selected;
    const Cells cells = describe(name, state.find(name), widths);
    const std::string lead = std::format("{}{}{} ", is_selected ? "▶" : " ", name == controls.followed ? "●" : " ",
                                         controls.overlaid.contains(name) ? "+" : " ");
    const Element row = draw_row(lead, cells, widths, is_selected ? Color::Default : colour_of(cells[1]));
    rows.push_back(hit_map.mark(is_selected ? row | inverted : row, Target::Kind::run, name));
  }
  return vbox(std::move(rows));
}

}  // namespace stallwatch::dashboard
