#include "view/prediction.hpp"

#include <cmath>
#include <format>
#include <map>
#include <ranges>
#include <utility>

#include "base/text.hpp"

namespace stallwatch {
namespace {

bool is_no_change(const Gain& gain) { return std::abs(gain.speedup - 1) < 0.02; }

std::string describe_next(const std::string& bottleneck) {
  static const std::map<std::string, std::string> resources{{"gpu", "the GPU is"},
                                                            {"lock", "the lock is"},
                                                            {"gil", "the GIL is"},
                                                            {"cores", "the cores are"},
                                                            {"cpu_quota", "the CPU quota is"}};
  const auto known = resources.find(bottleneck);
  return (known != resources.end() ? known->second : bottleneck + " is") + " the limit";
}

std::string describe_fix(const Prediction& fix, const Report& report) {
  const Gain gain = fix.gain.value_or(Gain{});
  const bool waits = std::ranges::any_of(report.stages, [&](const StageReport& stage) {
    return fix.changes[0].starts_with(stage.name + '.') && stage.time.outside > stage.time.computing;
  });
  const bool has_price = gain.saves_usd && report.cost;
  return std::format("{}: {}{}, saves {} of {}; then {}.", fix.wording, describe_gain(gain),
                     fix.adds_replicas && waits ? " if what it waits for keeps up" : "",
                     has_price ? format_dollars(*gain.saves_usd) : format_duration(gain.saves_s),
                     has_price ? format_dollars(report.cost->spent_usd) : format_duration(report.run.wall_s),
                     describe_next(gain.next_bottleneck));
}

// Those that a user is likeliest to pay for in vain.
std::string describe_no_gain(const Report& report) {
  const auto busiest = std::ranges::max_element(report.stages, {}, &StageReport::cpu_share);
  std::vector<std::string> words;
  for (const std::string& start :
       {std::string("gpu.speed="), std::string("trainer.speed="), std::string("loader.replicas="),
        busiest != report.stages.end() ? busiest->name + ".speed=" : "=", std::string("cores=")}) {
    const auto found = std::ranges::find_if(report.no_gain,
                                            [&](const Prediction& each) { return each.changes[0].starts_with(start); });
    if (found != report.no_gain.end() && words.size() < 2 && !std::ranges::contains(words, found->wording))
      words.push_back(found->wording);
  }
  return words.empty() ? "" : join(words, "; ") + '.';
}

std::string describe_money(const WhatIf& whatif, const Gain& gain) {
  if (!gain.saves_usd || !whatif.spent_usd || !whatif.usd_per_hour) return "";
  if (std::abs(*gain.saves_usd) <= *whatif.spent_usd / 200) return format_dollars(*whatif.spent_usd) + ", as it was";
  return std::format("{} instead of {}, at {} an hour: {} {}", format_dollars(*whatif.spent_usd - *gain.saves_usd),
                     format_dollars(*whatif.spent_usd), format_dollars(*whatif.usd_per_hour),
                     *gain.saves_usd >= 0 ? "saves" : "loses", format_dollars(std::abs(*gain.saves_usd)));
}

}  // namespace

std::string describe_gain(const Gain& gain) {
  const int digits = gain.speedup >= 10 ? 1 : 2;
  const std::string range = std::format("({:.{}f} to {:.{}f})", gain.low, digits, gain.high, digits);
  if (is_no_change(gain)) return "no change " + range;
  return std::format("{:.{}f} times {} {}", gain.speedup, digits, gain.speedup > 1 ? "faster" : "the speed", range);
}

void draw_fixes(Lines& lines, const Report& report, Style style) {
  if (!report.replay) return;
  if (report.fixes.empty()) {
    const std::string& reason = report.replay->reason;
    // Nobody expects one for a server, a trace or a job with no verdict.
    const bool is_expected = !report.server && report.verdict.cause != "unknown" && !report.quality.hooks.empty();
    if (report.replay->casts_doubt || (is_expected && !reason.empty()))
      add_labelled(lines, "Fix", "No prediction: " + reason + '.', 2, style);
    if (reason.empty()) add_labelled(lines, "Fix", "Nothing that was tried would gain 5%.", 1, style);
    return;
  }
  // A setting is the easier to try, so it comes first unless another change gains clearly more.
  const Prediction* best = &report.fixes.front();
  const auto setting = std::ranges::find(report.fixes, true, &Prediction::is_setting);
  const Prediction* second = setting != report.fixes.end() && &*setting != best ? &*setting
                             : report.fixes.size() > 1                          ? best + 1
                                                                                : nullptr;
  const auto speedup = [](const Prediction* fix) { return fix->gain.value_or(Gain{}).speedup; };
  if (second != nullptr && second->is_setting && !best->is_setting && 1.1 * speedup(second) > speedup(best))
    std::swap(best, second);
  add_labelled(lines, report.findings.empty() ? "Faster" : "Fix", describe_fix(*best, report), 4, style);
  if (second != nullptr)
    add_labelled(lines, "", std::format("Or {}: {:.2f} times.", second->wording, speedup(second)), 1, style);
  // That more cores alone gain nothing would read oddly under a fix that ends at them.
  if (best->gain.value_or(Gain{}).next_bottleneck != "cores")
    add_labelled(lines, "No gain", describe_no_gain(report), 1, style);
}

void draw_moving_bottleneck(Lines& lines, const Report& report, Style style) {
  for (const char* label = "Moves"; const PhaseVerdict& phase : report.phases) {
    add_labelled(
        lines, std::exchange(label, ""),
        std::format(
            "{} to {}: {}.{}", format_duration(phase.from_s), format_duration(phase.to_s),
            phase.summary.substr(0, std::min(phase.summary.find(". "), phase.summary.rfind('.'))),
            phase.change && phase.speedup ? std::format(" {} gains {:.2f} times.", *phase.change, *phase.speedup) : ""),
        2, style);
  }
}

std::string render_text(const WhatIf& whatif, Style style) {
  const Prediction& prediction = whatif.prediction;
  const std::string headline = prediction.gain
                                   ? std::format("With {}: {}.", prediction.wording, describe_gain(*prediction.gain))
                                   : std::format("No prediction for {}: {}.", prediction.wording, prediction.reason);
  Lines lines;
  for (const std::string& line : wrap(headline, kScreenWidth, 6)) lines.push_back(style(Ink::bold, line));
  if (const auto& gain = prediction.gain) {
    if (gain->per_s && whatif.per_s)
      add_labelled(
          lines, "Speed",
          std::format("{} {}s/s instead of {}", format_rate(*gain->per_s), whatif.unit, format_rate(*whatif.per_s)), 1,
          style);
    add_labelled(
        lines, "Time",
        std::format("{} instead of {}", format_duration(whatif.wall_s - gain->saves_s), format_duration(whatif.wall_s)),
        1, style);
    add_labelled(lines, "Cost", describe_money(whatif, *gain), 2, style);
    add_labelled(lines, "Limit", gain->bound, 3, style);
    if (prediction.adds_replicas)
      add_labelled(lines, "Assumes", "No lock, disk or server that the replicas share limits them.", 1, style);
  }
  add_labelled(lines, "Run", whatif.run, 1, style);
  return join_lines(lines);
}

}  // namespace stallwatch
