#include "view/prediction.hpp"

#include <cmath>
#include <format>
#include <map>
#include <ranges>
#include <utility>

#include "base/text.hpp"
#include "view/explanation.hpp"

namespace stallwatch {
namespace {

bool is_no_change(const Gain& gain) { return std::abs(gain.speedup - 1) < 0.02; }

std::string describe_next(const std::string& bottleneck) {
  static const std::map<std::string, std::string> resources{
      {"gpu", "the GPU is"}, {"host", "the host is"},    {"lock", "the lock is"},
      {"gil", "the GIL is"}, {"cores", "the cores are"}, {"cpu_quota", "the CPU quota is"}};
  if (bottleneck == kTrainer) return "the training loop is the bottleneck";
  const auto known = resources.find(bottleneck);
  return (known != resources.end() ? known->second : bottleneck + " is") + " the bottleneck";
}

bool adds_replicas(const Prediction& prediction) {
  return std::ranges::any_of(prediction.changes, [](const PredictedChange& change) {
    return change.kind == replay::ChangeKind::replicas && change.value > static_cast<double>(change.before);
  });
}

std::string describe_result(const Fix& fix, const Report& report) {
  if (!fix.prediction.gain) return "the gain is untested";
  const Gain& gain = *fix.prediction.gain;
  const bool waits = adds_replicas(fix.prediction) && std::ranges::any_of(report.stages, [&](const StageReport& stage) {
                       return stage.name == fix.prediction.changes[0].name && stage.time.outside > stage.time.computing;
                     });
  const bool has_price = gain.saves_usd && report.cost;
  return std::format("{}, {}{}. It saves {} of {}{}", describe_gain(gain),
                     fix.basis == Basis::replayed ? "simulated" : "estimated",
                     waits ? ", if its storage or server can take the load" : "",
                     has_price ? format_dollars(*gain.saves_usd) : format_duration(gain.saves_s),
                     has_price ? format_dollars(report.cost->spent_usd) : format_duration(report.run.wall_s),
                     gain.next_bottleneck.empty() ? "" : "; then " + describe_next(gain.next_bottleneck));
}

std::string describe_code(const Fix& fix) {
  // The code for a pipeline's threads and queues is only a pattern, which says no more than the fix does.
  if (fix.setting == Setting::replicas || fix.setting == Setting::capacity) return "";
  if (!fix.line || code_of(fix).empty()) return code_of(fix);
  return std::format("{} at {}:{}", code_of(fix), fix.line->file.substr(fix.line->file.rfind('/') + 1), fix.line->line);
}

// Names the purchases that a user is likeliest to make in vain.
std::string describe_no_gain(const Report& report) {
  using replay::ChangeKind;
  std::vector<std::string> words;
  for (const auto& [kind, what] :
       {std::pair{ChangeKind::gpu_speed, "a faster GPU"}, {ChangeKind::cores, "more cores"}}) {
    if (std::ranges::any_of(report.no_gain, [&](const Prediction& each) { return each.is_only(kind); }))
      words.emplace_back(what);
  }
  return words.empty() ? "" : std::format("Without that fix, {} would not help.", join(words, " or "));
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

std::string describe_lack_of_fixes(const Report& report) {
  if (!report.replay || !is_about_speed(report.verdict.cause)) return "";
  const auto& decline = report.replay->decline;
  if (!decline) {
    std::vector<std::string> tried;
    for (const auto& [kind, what] :
         {std::pair{replay::ChangeKind::replicas, "more workers"}, {replay::ChangeKind::capacity, "larger queues"}}) {
      const auto is_of_kind = [&](const Prediction& each) { return each.is_only(kind); };
      if (std::ranges::any_of(report.no_gain, is_of_kind) && std::ranges::none_of(report.what_if, is_of_kind))
        tried.emplace_back(what);
    }
    return tried.empty() ? "" : std::format("Simulated {}: none gains 5%.", join(tried, " and "));
  }
  // Nobody expects a prediction for a server, a trace or a job with no verdict.
  const bool is_expected = !report.server && !report.maps_are_the_job && !report.generation &&
                           report.verdict.cause != Cause::unknown && !report.quality.hooks.empty();
  return (decline->casts_doubt() && !report.generation) || is_expected
             ? "No prediction: " + describe_decline(*decline) + '.'
             : "";
}

void draw_fixes(Lines& lines, const Report& report, Style style) {
  const bool is_waste = report.verdict.priority != Priority::bound;
  // The verdict's own fix comes first, since it is the one that the headline is about.
  const std::vector<Fix>& fixes = report.verdict.fixes;
  if (const auto& ceiling = report.verdict.ceiling; fixes.empty() && ceiling && ceiling->gain) {
    add_labelled(lines, "Gain",
                 std::format("With {}: {}, simulated.", describe_changes(*ceiling), describe_gain(*ceiling->gain)), 2,
                 style);
  } else if (fixes.empty() && (!is_waste || is_general(report.verdict.cause)) && !report.training) {
    add_labelled(lines, "Gain", describe_lack_of_fixes(report), 2, style);
  }
  if (fixes.empty()) return;
  const Fix& best = fixes.front();
  add_labelled(lines, is_waste || !best.prediction.gain ? "Fix" : "Faster",
               std::format("{}: {}.", describe_fix(best), describe_result(best, report)), 4, style);
  add_labelled(lines, "Code",
               describe_code(best) + (best.needs_sharding ? ", once the dataset is split among the workers" : ""), 3,
               style);
  const auto second = std::ranges::find_if(
      report.fixes, [&](const Fix& each) { return each.prediction.gain && changes_of(each) != changes_of(best); });
  if (second != report.fixes.end()) {
    // A map's gain is to the whole run, and any other is to the steps.
    const auto is_a_maps = [](const Fix& fix) {
      return fix.setting == Setting::num_proc || fix.setting == Setting::n_jobs;
    };
    add_labelled(lines, "Other fix",
                 std::format("{}: {:.2f} times faster{}.", describe_fix(*second), second->prediction.speedup(),
                             is_a_maps(best) == is_a_maps(*second) ? ""
                             : is_a_maps(best)                     ? " in the steps"
                                                                   : " in all"),
                 1, style);
  }
  // That more cores alone gain nothing would read oddly under a fix that ends at them.
  if (best.basis == Basis::replayed && best.prediction.gain.value_or(Gain{}).next_bottleneck != "cores")
    add_labelled(lines, "No gain", describe_no_gain(report), 1, style);
}

void draw_moving_bottleneck(Lines& lines, const Report& report, Style style) {
  for (const char* label = "Periods"; const Period& period : report.periods) {
    add_labelled(lines, std::exchange(label, ""),
                 std::format("{} to {}: {}", format_duration(period.stretch.from), format_duration(period.stretch.to),
                             explain(period.verdict, report).summary),
                 2, style);
  }
}

std::string render_text(const WhatIf& whatif, Style style) {
  const Prediction& prediction = whatif.prediction;
  const std::string headline =
      prediction.gain ? std::format("With {}: {}.", describe_changes(prediction), describe_gain(*prediction.gain))
                      : std::format("No prediction for {}: {}.", describe_changes(prediction),
                                    describe_decline(prediction.decline.value_or(Decline{})));
  Lines lines;
  for (const std::string& line : wrap(headline, kScreenWidth, 6)) lines.push_back(style(Ink::bold, line));
  const auto is_tunable = [](const PredictedChange& change) {
    using enum replay::ChangeKind;
    return change.kind == threads || change.kind == prefetch || change.kind == setting || change.name == kLoader;
  };
  if (!prediction.gain && std::ranges::any_of(prediction.changes, is_tunable))
    add_labelled(lines, "Next", "`stallwatch tune -- COMMAND` measures settings instead.", 1, style);
  if (const auto& gain = prediction.gain) {
    if (gain->per_s && whatif.per_s)
      add_labelled(
          lines, "Speed",
          std::format("{} {}s/s instead of {}", format_rate(*gain->per_s), prediction.unit, format_rate(*whatif.per_s)),
          1, style);
    add_labelled(
        lines, "Time",
        std::format("{} instead of {}", format_duration(whatif.wall_s - gain->saves_s), format_duration(whatif.wall_s)),
        1, style);
    add_labelled(lines, "Cost", describe_money(whatif, *gain), 2, style);
    add_labelled(lines, "Limit", describe_bound(prediction), 3, style);
    if (prediction.is_estimate)
      add_labelled(lines, "Basis", "An estimate: the new times come from a formula, and were not measured.", 2, style);
    if (std::ranges::contains(prediction.changes, replay::ChangeKind::batch_size, &PredictedChange::kind))
      add_labelled(lines, "Assumes",
                   std::format("The batch fits in memory. The gain is in {}s a second.",
                               prediction.unit == "token" ? "token" : "sample"),
                   1, style);
    if (std::ranges::contains(prediction.changes, "cuda_graphs", &PredictedChange::name))
      add_labelled(lines, "Assumes",
                   "The whole step is captured. The low end leaves the optimizer out, as torch.compile does.", 2,
                   style);
    if (prediction.fixed_threads_speedup)
      add_labelled(
          lines, "Assumes",
          std::format(
              "The library sizes its thread pool to the cores. If the job sets the number of threads: {:.2f} times.",
              *prediction.fixed_threads_speedup),
          2, style);
    if (prediction.may_be_lost_to_sharing)
      add_labelled(lines, "Risk",
                   "The workers take cores from the model's threads, which can make the job slower. `stallwatch tune` "
                   "measures it.",
                   2, style);
    if (adds_replicas(prediction))
      add_labelled(lines, "Assumes", "No lock, disk or server that the replicas share limits them.", 1, style);
  }
  add_labelled(lines, "Run", whatif.run, 1, style);
  return join_lines(lines);
}

}  // namespace stallwatch
