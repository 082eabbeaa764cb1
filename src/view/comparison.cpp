#include "view/comparison.hpp"

#include <algorithm>
#include <format>

#include "base/text.hpp"
#include "view/prediction.hpp"
#include "view/profile.hpp"
#include "view/run_summary.hpp"
#include "view/text.hpp"

namespace stallwatch {
namespace {

constexpr std::size_t kMeasureWidth = 22;
constexpr std::size_t kValueWidth = 27;

std::string describe_ratio(const SpeedRatio& ratio) {
  return std::format("{:.2f} times the speed ({:.2f} to {:.2f})", ratio.value, ratio.low, ratio.high);
}

// Whether a second measure shows a change that the main one does not.
bool disagrees(const std::optional<SpeedRatio>& other, const SpeedRatio& main) {
  return other && other->is_beyond_noise() && (!main.is_beyond_noise() || (other->value > 1) != (main.value > 1));
}

std::string headline(const Comparison& comparison) {
  const std::string& after = comparison.after.summary.name;
  const std::string& before = comparison.before.summary.name;
  const SpeedRatio& speedup = comparison.speedup;
  const auto direction = [](const SpeedRatio& ratio) { return ratio.value > 1 ? "faster" : "slower"; };
  std::string text;
  for (const ComparedRun* run : {&comparison.after, &comparison.before}) {
    if (run->completion == Completion::failed)
      text += std::format("{} did not finish ({}). ", run->summary.name, name_outcome(run->summary));
  }
  if (disagrees(comparison.whole_run, speedup)) {
    text += std::format("From start to exit, {} is {} than {}: {}. In {}s a second it has {}.", after,
                        direction(*comparison.whole_run), before, describe_ratio(*comparison.whole_run),
                        comparison.unit, describe_ratio(speedup));
  } else if (disagrees(comparison.service, speedup)) {
    text += std::format("{} serves a request {} than {}: {}.", after, direction(*comparison.service), before,
                        describe_ratio(*comparison.service));
  } else if (speedup.is_beyond_noise()) {
    text += std::format("{} is {} than {}: {}.", after, direction(speedup), before, describe_ratio(speedup));
  } else {
    text += std::format("{} and {} differ by no more than noise: {}.", after, before, describe_ratio(speedup));
  }
  return text;
}

std::string explain_fallback(const Comparison& comparison) {
  if (!comparison.fallback) return "";
  const Throughput before = comparison.before.throughput.value_or(Throughput{});
  const Throughput after = comparison.after.throughput.value_or(Throughput{});
  const std::string advice = " To compare samples a second, call stallwatch.step(items=N) in the loop.";
  switch (*comparison.fallback) {
    case Fallback::no_rate:
      return std::format("Wall time, because {} has no rate of steps or items.{}",
                         (before.per_s > 0 ? comparison.after : comparison.before).summary.name, advice);
    case Fallback::other_unit:
      return std::format("Wall time, because one run counts {}s and the other {}s.", before.unit, after.unit);
    case Fallback::other_size:
      return std::format(
          "Wall time, because the size of each {0} may have changed: the runs made {1} and {2}. If it has not, the "
          "speed is {3:.2f} times.{4}",
          before.unit, before.count, after.count, after.per_s.value_or(0) / before.per_s.value_or(1), advice);
    case Fallback::dropped_events: break;
  }
  return "Wall time, because a run dropped events, so its counts are too low.";
}

// Names the phase that accounts for most of the change in a step's time, if one does.
std::string explain_change(const Comparison& comparison) {
  constexpr double kMost = 0.6;
  const auto added_ms = [](const PhaseChange& change) { return change.after_ms - change.before_ms; };
  double total_ms = 0;
  for (const PhaseChange& change : comparison.phases) total_ms += added_ms(change);
  // If steps got longer and the job faster, their size changed, and that is the explanation.
  if (!comparison.speedup.is_beyond_noise() || (total_ms > 0) == (comparison.speedup.value > 1)) return "";
  const auto largest = std::ranges::max_element(comparison.phases, {},
                                                [&](const PhaseChange& change) { return added_ms(change) * total_ms; });
  if (largest == comparison.phases.end() || added_ms(*largest) / total_ms < kMost) return "";
  return std::format("{}: {} a step instead of {}", largest->phase, format_milliseconds(largest->after_ms),
                     format_milliseconds(largest->before_ms));
}

std::string row(std::string_view label, std::string_view before, std::string_view after) {
  std::string text = "  " + fit(label, kMeasureWidth) + ' ' + fit(before, kValueWidth) + ' ' + fit(after, kValueWidth);
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

// A few steps are noisy, so a change must be a good part of its own time and show in the whole.
void draw_changes(Lines& lines, const char* heading, const std::vector<ProfileChange>& changes, Style style) {
  constexpr std::size_t kMostShown = 4;
  double total_ms = 0;
  for (const ProfileChange& change : changes) total_ms += std::max(change.before_ms, change.after_ms);
  Lines rows;
  for (const auto& [name, before_ms, after_ms] : changes) {
    const double change_ms = std::abs(after_ms - before_ms);
    if (rows.size() == kMostShown || change_ms < 0.02 * total_ms || change_ms < 0.2 * std::max(before_ms, after_ms))
      continue;
    const auto time = [](double ms) { return ms > 0 ? format_milliseconds(ms) : "-"; };
    rows.push_back(row(fit_path(printable(name), kMeasureWidth), time(before_ms), time(after_ms)));
  }
  if (rows.empty()) return;
  lines.insert(lines.end(), {"", style(Ink::dim, heading)});
  lines.insert(lines.end(), rows.begin(), rows.end());
}

// Two commands mostly begin alike, so they are shown from the first word that differs.
std::pair<std::string, std::string> differing_parts(const Difference& difference) {
  const std::string before = difference.before.value_or("-");
  const std::string after = difference.after.value_or("-");
  const auto same = static_cast<std::size_t>(std::ranges::mismatch(before, after).in1 - before.begin());
  const std::size_t word = std::string_view(before).substr(0, same).rfind(' ');
  if (difference.kind != "command" || word == std::string::npos) return {before, after};
  return {"…" + before.substr(word), "…" + after.substr(word)};
}

}  // namespace

std::string render_comparison(const Comparison& comparison, Style style) {
  Lines lines;
  for (const std::string& line : wrap(headline(comparison), kScreenWidth, 6)) lines.push_back(style(Ink::bold, line));
  add_labelled(lines, "Compares", explain_fallback(comparison), 5, style);
  add_labelled(lines, "Mostly", explain_change(comparison), 1, style);
  if (const auto& prediction = comparison.prediction) {
    add_labelled(lines, "Change", describe_changes(*prediction), 2, style);
    add_labelled(lines, "Predicted",
                 prediction->gain ? describe_gain(*prediction->gain)
                                  : "nothing: " + describe_decline(prediction->decline.value_or(Decline{})),
                 3, style);
    if (const auto& gain = prediction->gain) {
      const bool holds = comparison.speedup.value >= gain->low && comparison.speedup.value <= gain->high;
      add_labelled(
          lines, "Measured",
          std::format("{:.2f} times, which is {} that range", comparison.speedup.value, holds ? "inside" : "outside"),
          1, style);
    }
  }
  lines.emplace_back();
  const RunSummary& first = comparison.before.summary;
  const RunSummary& second = comparison.after.summary;
  lines.push_back(style(Ink::dim, row("", first.name, second.name)));
  if (!comparison.fallback)
    lines.push_back(
        row(comparison.unit + "s/s", format_rate(comparison.before.per_s), format_rate(comparison.after.per_s)));
  if (first.is_timed && second.is_timed)
    lines.push_back(row("wall time", format_duration(first.wall_s), format_duration(second.wall_s)));
  const auto add_latency = [&](const char* label, Figure ComparedRun::* figure) {
    if (const Figure before = comparison.before.*figure, after = comparison.after.*figure; before && after)
      lines.push_back(row(label, format_milliseconds(*before), format_milliseconds(*after)));
  };
  add_latency("request waits, p50", &ComparedRun::waiting_p50_ms);
  add_latency("request is served, p50", &ComparedRun::service_p50_ms);
  lines.push_back(row("verdict", abridge(comparison.before.verdict), abridge(comparison.after.verdict)));
  for (const PhaseChange& change : comparison.phases)
    lines.push_back(
        row(change.phase + " per step", format_milliseconds(change.before_ms), format_milliseconds(change.after_ms)));
  draw_changes(lines, "  Modules that changed most, in a step", comparison.modules, style);
  draw_changes(lines, "  Operators that changed most, in a step", comparison.operators, style);
  lines.emplace_back();
  lines.push_back(
      style(Ink::dim, comparison.differences.empty() ? "  No setting, version or commit differs." : "  What differs"));
  for (const Difference& difference : comparison.differences) {
    const auto [before, after] = differing_parts(difference);
    lines.push_back(row(difference.name, before, after));
  }
  return join_lines(lines);
}

std::string describe_gate(const Gate& gate, const Comparison& comparison) {
  const RunSummary& after = comparison.after.summary;
  const char* measure = gate.measure == Gate::Measure::whole_run ? " from start to exit"
                        : gate.measure == Gate::Measure::service ? " to serve a request"
                                                                 : "";
  std::string slower = std::format("{} is {:.1f}% slower{}, more than the {:g}% allowed", after.name,
                                   gate.ratio.slower_pct(), measure, gate.allowed_pct);
  switch (gate.result) {
    case Gate::Result::passed:
      return comparison.fallback == Fallback::other_size ? "only the wall time was checked, since the steps may differ "
                                                           "in size; call stallwatch.step(items=N) to check the rate"
                                                         : "";
    case Gate::Result::within_noise:
      return std::format("{}, but these runs cannot tell less than {:.0f}% from noise", slower,
                         100 * (1 - (gate.ratio.value / gate.ratio.high)));
    case Gate::Result::slower: return slower;
    case Gate::Result::too_noisy: return slower + "; the runs are too short or noisy to be sure, so use longer ones";
    case Gate::Result::failed: return std::format("{} did not finish ({})", after.name, name_outcome(after));
    case Gate::Result::incomplete: break;
  }
  return std::format(
      "cannot check the speed: the runs have no rate in common, and {} is not a whole job from start to clean exit",
      comparison.after.completion != Completion::whole ? after.name : comparison.before.summary.name);
}

}  // namespace stallwatch
