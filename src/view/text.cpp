#include "view/text.hpp"

#include <algorithm>
#include <chrono>
#include <format>
#include <ranges>
#include <utility>

#include "analysis/facts/imported_logs.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"
#include "view/explanation.hpp"
#include "view/machine.hpp"
#include "view/models.hpp"
#include "view/phase_chart.hpp"
#include "view/prediction.hpp"
#include "view/profile.hpp"
#include "view/resources.hpp"
#include "view/run_summary.hpp"
#include "view/server.hpp"
#include "view/stacks.hpp"
#include "view/stage_chart.hpp"
#include "view/tuning.hpp"
#include "view/workloads.hpp"

namespace stallwatch {
namespace {

bool ended_badly(const Report& report) { return has_died(report) || report.verdict.priority <= Priority::hang; }

std::string describe_parts(const Report& report) {
  constexpr double kWorthNaming = 0.02;
  const auto stage =
      std::ranges::find_if(report.stages, [&](const StageReport& each) { return each.name == report.verdict.stage; });
  if (stage == report.stages.end() || report.training || report.maps_are_the_job) return "";
  std::vector<std::string> parts;
  for (const Part& part : stage->parts) {
    if (part.share >= kWorthNaming) parts.push_back(part.name + ' ' + format_percent(part.share));
  }
  return parts.size() > 1 ? join(parts, ", ") : "";
}

std::string describe_other_findings(const Report& report) {
  std::vector<std::string> others;
  for (const Finding& finding : report.findings) {
    if (finding.cause != report.verdict.cause) others.push_back(explain(finding, report).summary);
  }
  if (const std::string elsewhere = describe_elsewhere(report); !elsewhere.empty()) others.push_back(elsewhere);
  return join(others, " ");
}

std::string describe_progress(const Report& report) {
  if (!report.training) return "";
  const Training& training = *report.training;
  std::vector<std::string> parts{std::format("{} {}{}", step_unit(report.run), training.steps,
                                             training.total_steps ? std::format(" of {}", *training.total_steps) : "")};
  if (training.skipped_steps > 0) parts.push_back(std::format("{} skipped", training.skipped_steps));
  if (training.eta_s > 0.0) parts.push_back(format_duration(*training.eta_s) + " to go");
  for (const char* name : {"loss", "eval_loss"}) {
    const auto metric = std::ranges::find(report.metrics, name, &MetricTotals::name);
    if (metric != report.metrics.end())
      parts.push_back(std::format("{} {:.3g} → {:.3g}", name, metric->first, metric->last));
  }
  if (training.cold_s && training.cold_steps && training.step_p50_ms) {
    parts.push_back(std::format("the first {} steps took {}, then a median of {}", *training.cold_steps,
                                format_duration(*training.cold_s), format_milliseconds(*training.step_p50_ms)));
  }
  return join(parts, ", ");
}

// The error is never cut to fit the screen, and keeps its own line breaks.
void draw_error(Lines& lines, const std::string& text, Ink ink, Style style) {
  for (const std::string_view paragraph : split(text, "\n")) lines.push_back(style(ink, printable(paragraph)));
}

void draw_unchecked(Lines& lines, const Report& report, Style style) {
  constexpr std::size_t kMostListed = 3;
  auto unchecked = describe_unchecked(report);
  unchecked.resize(std::min(unchecked.size(), kMostListed));
  for (const char* label = "Unchecked"; const UncheckedText& each : unchecked)
    add_labelled(lines, std::exchange(label, ""), std::format("{}: {}", each.what, each.how), 2, style);
  if (!report.can_be_tuned && std::ranges::any_of(unchecked, &UncheckedText::needs_a_second_run))
    add_labelled(lines, "Next", "To measure a gain, " + describe_second_run(report) + '.', 2, style);
}

Lines draw_verdict(const Report& report, Style style) {
  const Finding& verdict = report.verdict;
  const Explanation text = explain_verdict(report);
  const Message* error = ended_badly(report) && !report.final_errors.empty() ? report.final_errors.data() : nullptr;
  const bool is_the_error = verdict.cause == Cause::failed && !verdict.target;
  Lines lines;
  if (is_the_error) {
    draw_error(lines, text.summary, Ink::bold, style);
  } else {
    for (const std::string& line :
         wrap(text.summary + (verdict.confidence == Confidence::low ? " (Low confidence.)" : ""), kScreenWidth, 3))
      lines.push_back(style(Ink::bold, line));
    if (error != nullptr) draw_error(lines, error->text, Ink::red, style);
  }
  add_labelled(lines, "Evidence", text.evidence, 3, style);
  if (verdict.line && report.stacks.empty()) add_labelled(lines, "Line", describe_line(*verdict.line), 2, style);
  add_labelled(lines, "Parts", describe_parts(report), 1, style);
  if (is_about_speed(verdict.cause)) summarize_profile(lines, report, style);
  add_labelled(lines, "Last held", describe_last_moments(report.memory), 1, style);
  const std::size_t most_threads = verdict.cause == Cause::hang ? 4 : 2;
  for (const char* label = "Threads";
       const std::string& place : summarize_stacks(report.stacks) | std::views::take(most_threads))
    add_labelled(lines, std::exchange(label, ""), place, 1, style);
  const bool has_a_gain =
      verdict.fixes.empty() ? verdict.ceiling.has_value() : verdict.fixes.front().prediction.gain.has_value();
  if (verdict.lost_s > 0 && report.run.is_timed && !has_a_gain && verdict.cause != Cause::failed) {
    add_labelled(lines, "Wasted",
                 std::format("Up to {} of {}{}.", format_duration(verdict.lost_s), format_duration(report.run.wall_s),
                             verdict.lost_usd ? ", or " + format_dollars(*verdict.lost_usd) : ""),
                 1, style);
  }
  if (is_about_speed(verdict.cause)) {
    draw_moving_bottleneck(lines, report, style);
    draw_fixes(lines, report, style);
  }
  add_labelled(lines, "Try", text.remedy, 4, style);
  add_labelled(lines, "Also", describe_other_findings(report), 2, style);
  if (verdict.priority == Priority::bound && verdict.cause != Cause::unknown) draw_unchecked(lines, report, style);
  if (report.can_be_tuned)
    add_labelled(lines, "Next", "`stallwatch tune -- COMMAND` tries the fixes and measures the gain.", 1, style);
  return lines;
}

std::string describe_pace(const Report& report) {
  std::vector<std::string> parts;
  if (const auto& throughput = report.throughput; throughput && throughput->per_s) {
    parts.push_back(std::format("{} {}s/s", format_rate(*throughput->per_s), throughput->unit));
    if (throughput->samples_per_s) parts.push_back(format_rate(*throughput->samples_per_s) + " samples/s");
    if (throughput->tokens_per_s && throughput->unit != "token")
      parts.push_back(format_rate(*throughput->tokens_per_s) + " tokens/s");
  }
  if (report.verdict.cause == Cause::hang) {
    if (!parts.empty()) parts.back() += " before the hang";
  } else if (report.verdict.stage && !report.training) {
    parts.push_back(std::format("judged from {} to {}",
                                format_duration(report.verdict.stretch.value_or(Seconds{}).from),
                                format_duration(report.verdict.stretch.value_or(Seconds{}).to)));
  }
  return join(parts, ", ");
}

// The most telling first, since the last may not fit.
Lines draw_resources(const Report& report, Style style, bool is_full) {
  Lines lines;
  const auto add_each = [&](const char* label, const Lines& texts) {
    for (const std::string& text : texts) add_labelled(lines, std::exchange(label, ""), text, 1, style);
  };
  add_each("Server", describe_server(report.server));
  add_each("Models", describe_models(report.models));
  if (report.stages.empty() && !report.models.empty())
    add_labelled(lines, "Operators", describe_operators(report.models.front().placement), 2, style);
  add_each("GPU", describe_gpus(report.gpus));
  if (report.cost || report.profile) add_labelled(lines, "Time", describe_breakdown(report), 2, style);
  add_labelled(lines, "Memory", describe_memory(report.memory), 2, style);
  add_labelled(lines, "Regions", describe_regions(report.memory), 2, style);
  add_each("Kernels", describe_kernels(report.kernels, kScreenWidth - kLabelWidth));
  add_each("Ranges", describe_ranges(report, is_full));
  return lines;
}

std::string describe_metrics(const Report& report) {
  if (report.run.source != Source::log) return "";
  return join(report.metrics | std::views::transform(&MetricTotals::name) | std::ranges::to<std::vector>(), ", ");
}

Lines draw_footer(const Report& report, Style style) {
  constexpr std::size_t kMostListed = 3;
  const RunSummary& run = report.run;
  Lines lines;
  add_labelled(lines, "Run", run.name + ": " + describe_outcome(run), 2, style);
  add_labelled(lines, "", describe_pace(report), 1, style);
  for (const char* label = "Applied"; const std::string& text : describe_applied(run))
    add_labelled(lines, std::exchange(label, ""), text, 3, style);
  add_labelled(lines, name_activity(run), describe_progress(report), 2, style);
  summarize_workloads(lines, report, style);
  add_labelled(lines, "Metrics", describe_metrics(report), 3, style);
  if (const auto& cost = report.cost) {
    add_labelled(lines, "Cost",
                 std::format("{} at {} an hour{}", format_dollars(cost->spent_usd), format_dollars(cost->usd_per_hour),
                             cost->projected_usd > cost->spent_usd
                                 ? ", " + format_dollars(cost->projected_usd.value_or(0)) + " by the last step"
                                 : ""),
                 1, style);
  }
  add_labelled(lines, "Machine", describe_machine(report), 3, style);
  const auto& last = report.last_events;
  for (std::size_t i = last.size() - std::min(last.size(), kMostListed), first = i;
       ended_badly(report) && !report.training && report.stacks.empty() && i < last.size(); ++i) {
    add_labelled(lines, i == first ? "Last seen" : "",
                 std::format("{:.3f} s: {} {}", seconds(last[i].time_ns), last[i].stage,
                             describe_event(last[i], report.channels)),
                 1, style);
  }
  const auto unseen = describe_unseen(report);
  const std::size_t listed = unseen.size() > kMostListed ? kMostListed - 1 : unseen.size();
  for (std::size_t i = 0; i < listed; ++i)
    add_labelled(lines, i == 0 ? "Not seen" : "", unseen[i], i == 0 && unseen.size() < kMostListed ? 2 : 1, style);
  if (listed < unseen.size())
    add_labelled(lines, "", std::format("and {} more: see report --json", unseen.size() - listed), 1, style);
  return lines;
}

}  // namespace

std::string describe_line(const BlamedLine& blamed) {
  const auto& [place, inside, share] = blamed.line;
  return std::format("{}: {} in {}, {}:{}{}", blamed.owner, format_percent(share), place.function,
                     place.file.substr(place.file.rfind('/') + 1), place.line, inside ? " (" + *inside + ")" : "");
}

std::string render_text(const Report& report, Style style, std::size_t rows) {
  if (report.bench) return render_bench(report, style);
  Lines lines = draw_verdict(report, style);
  Lines footer = draw_footer(report, style);
  Lines resources = draw_resources(report, style, rows > kScreenRows);
  constexpr std::size_t kUsualChart = 6;
  resources.resize(std::min(resources.size(), rows - std::min(rows, lines.size() + footer.size() +
                                                                        (report.stages.empty() ? 0 : kUsualChart))));
  footer.insert(footer.begin(), resources.begin(), resources.end());
  const std::size_t taken = std::min(lines.size() + footer.size() + 2, rows);
  constexpr std::size_t kSmallestChart = 4;
  const bool has_room_for_chart = lines.size() + footer.size() + kSmallestChart <= rows + 1;
  const bool has_phases = report.training && !report.training->by_rank.empty();
  Lines chart;
  if (has_room_for_chart)
    chart = has_phases
                ? draw_phases(*report.training, rows + 2 - taken, style)
                : draw_stages(report, std::min(rows + 2 - taken, rows - std::min(rows, lines.size() + footer.size())),
                              style);
  const bool has_room_for_gaps = taken + chart.size() <= rows;
  if (!chart.empty() && has_room_for_gaps) lines.emplace_back();
  lines.insert(lines.end(), chart.begin(), chart.end());
  if (has_room_for_gaps) lines.emplace_back();
  lines.insert(lines.end(), footer.begin(), footer.end());
  constexpr std::size_t kMostInTable = 20;
  if (rows == kFullReport) {
    for (const Lines& table : {draw_profile(report, kMostInTable, style), draw_breakdown(report, style)}) {
      if (!table.empty()) lines.emplace_back();
      lines.insert(lines.end(), table.begin(), table.end());
    }
  }
  return join_lines(lines);
}

std::string render_text_list(const std::vector<Report>& reports, Style style) {
  std::size_t width = 4;
  for (const Report& report : reports) width = std::max(width, display_width(printable(report.run.name)));
  const auto row = [&](std::string_view name, std::string_view state, std::string_view started, std::string_view wall,
                       std::string_view verdict) {
    return std::format("{}  {:<8}  {:<16}  {:>8}  {}", fit(name, width), state, started, wall, verdict);
  };
  Lines lines{style(Ink::dim, row("NAME", "STATE", "STARTED (UTC)", "WALL", "VERDICT"))};
  for (const Report& report : reports) {
    const RunSummary& run = report.run;
    const auto started = run.started_at_unix_ns.transform([](std::int64_t ns) { return format_utc(ns / kSecond); });
    lines.push_back(row(run.name, run.state, started.value_or("-"), run.is_timed ? format_duration(run.wall_s) : "-",
                        printable(abridge(report.verdict))));
    if (!run.machine) continue;
    const bool is_a_stray = run.machine->results_folder.empty();
    for (const auto& text : {describe_machine(report), is_a_stray ? "" : advise_on_machine(run.name, *run.machine)}) {
      for (const std::string& line : wrap(text, kScreenWidth - 2, 4)) lines.push_back("  " + line);
    }
  }
  return join_lines(lines);
}

}  // namespace stallwatch
