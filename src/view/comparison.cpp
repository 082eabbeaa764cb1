#include "view/comparison.hpp"

#include <format>

#include "base/text.hpp"
#include "view/prediction.hpp"
#include "view/text.hpp"

namespace stallwatch {
namespace {

constexpr std::size_t kMeasureWidth = 22;
constexpr std::size_t kValueWidth = 27;

std::string headline(const Comparison& comparison) {
  const std::string& after = comparison.after.name;
  const std::string& before = comparison.before.name;
  if (!comparison.low || !comparison.high) {
    return std::format("{} ran at {:.2f} times the speed of {}. The runs are too short to tell that from noise.", after,
                       comparison.speedup, before);
  }
  const std::string figures =
      std::format("{:.2f} times the speed ({:.2f} to {:.2f})", comparison.speedup, *comparison.low, *comparison.high);
  if (!comparison.is_beyond_noise())
    return std::format("{} and {} differ by no more than noise: {}.", after, before, figures);
  return std::format("{} is {} than {}: {}.", after, comparison.speedup > 1 ? "faster" : "slower", before, figures);
}

std::string row(std::string_view label, std::string_view before, std::string_view after) {
  std::string text = "  " + fit(label, kMeasureWidth) + ' ' + fit(before, kValueWidth) + ' ' + fit(after, kValueWidth);
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

// From the first word that differs, since two commands mostly begin alike.
std::pair<std::string, std::string> where_they_part(const Difference& difference) {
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
  for (const std::string& line : wrap(headline(comparison), kScreenWidth, 4)) lines.push_back(style(Ink::bold, line));
  if (const auto& prediction = comparison.prediction) {
    add_labelled(lines, "Change", describe_changes(*prediction), 2, style);
    add_labelled(lines, "Predicted",
                 prediction->gain ? describe_gain(*prediction->gain)
                                  : "nothing: " + describe_decline(prediction->decline.value_or(Decline{})),
                 3, style);
    if (const auto& gain = prediction->gain) {
      const bool holds = comparison.speedup >= gain->low && comparison.speedup <= gain->high;
      add_labelled(
          lines, "Measured",
          std::format("{:.2f} times, which is {} that range", comparison.speedup, holds ? "inside" : "outside"), 1,
          style);
    }
  }
  lines.emplace_back();
  lines.push_back(style(Ink::dim, row("", comparison.before.name, comparison.after.name)));
  lines.push_back(
      row(comparison.unit + "s/s", format_rate(comparison.before.per_s), format_rate(comparison.after.per_s)));
  const auto add_figure = [&](const char* label, Figure ComparedRun::* figure, std::string (*format)(double)) {
    if (const Figure before = comparison.before.*figure, after = comparison.after.*figure; before && after)
      lines.push_back(row(label, format(*before), format(*after)));
  };
  add_figure("whole run", &ComparedRun::wall_s, format_duration);
  add_figure("request waits, p50", &ComparedRun::waiting_p50_ms, format_milliseconds);
  add_figure("request is served, p50", &ComparedRun::service_p50_ms, format_milliseconds);
  lines.push_back(row("verdict", abridge(comparison.before.verdict), abridge(comparison.after.verdict)));
  for (const PhaseChange& change : comparison.phases)
    lines.push_back(
        row(change.phase + ", a step", format_milliseconds(change.before_ms), format_milliseconds(change.after_ms)));
  lines.emplace_back();
  lines.push_back(
      style(Ink::dim, comparison.differences.empty() ? "  No setting, version or commit differs." : "  What differs"));
  for (const Difference& difference : comparison.differences) {
    const auto [before, after] = where_they_part(difference);
    lines.push_back(row(difference.name, before, after));
  }
  return join_lines(lines);
}

}  // namespace stallwatch
