#include "view/tuning.hpp"

#include <algorithm>
#include <climits>
#include <format>
#include <ranges>

#include "base/text.hpp"

namespace stallwatch {
namespace {

using tuning::Tuning;

std::string format_factor(double factor) { return std::format("{:.{}f}", factor, factor < 2 ? 2 : 1); }

std::string describe_speedup(const tuning::Speedup& speedup) {
  return std::format("{}x faster ({} to {})", format_factor(speedup.value), format_factor(speedup.low),
                     format_factor(speedup.high));
}

std::string format_difference(double share) {
  return share < 1e-4 ? "under 0.01%" : std::format("{:.2g}%", 100 * share);
}

std::string place_of(const tuning::Trial& trial) {
  return trial.line ? std::format("{}:{}", trial.line->file.substr(trial.line->file.rfind('/') + 1), trial.line->line)
                    : "";
}

std::string describe_effect(const tuning::Trial& trial) {
  const std::string by = trial.difference ? ", by " + format_difference(*trial.difference) : "";
  if (trial.effect == Effect::random_stream) return "changes the random stream, as another seed would";
  if (trial.effect == Effect::precision) return "lowers precision";
  return trial.effect == Effect::rounding ? "changes rounding" + by : "";
}

std::string describe_headline(const Tuning& result) {
  const std::string launches = std::format("{} launch{} and {}", result.launches, result.launches == 1 ? "" : "es",
                                           format_duration(result.took_s));
  const char* cut = result.was_interrupted ? "Interrupted. " : "";
  if (result.result.config.empty())
    return std::format("{}No setting{} made the {} faster, in {}. Your files are unchanged.", cut,
                       result.with_precision ? " that keeps its precision" : "", result.map ? "first long map" : "job",
                       launches);
  if (!result.result.is_confirmed)
    return std::format("{}{} {}x faster so far, not yet confirmed, after {}. Your files are unchanged.", cut,
                       result.map ? "One map is about" : "About", format_factor(result.result.speedup.value), launches);
  return std::format("{}{}{}, measured in {}. Your files are unchanged.", cut, result.map ? "One map is " : "",
                     describe_speedup(result.result.speedup), launches);
}

void add_wrapped(Lines& lines, const std::string& text, std::size_t indent, std::size_t hanging) {
  for (const std::string& line : wrap(text, kScreenWidth - hanging, INT_MAX))
    lines.push_back(std::string(std::exchange(indent, hanging), ' ') + line);
}

bool is_winner(const tuning::Trial& trial) {
  return trial.outcome == tuning::Trial::Outcome::kept && trial.setting != Setting::precision;
}

// The confirmation measures a sole winner again, and better than its trial did.
double gain_of(const tuning::Trial& trial, const Tuning& result) {
  const bool is_sole_winner = is_winner(trial) && std::ranges::count_if(result.trials, is_winner) == 1;
  return (is_sole_winner ? result.result.speedup : trial.speedup.value_or(tuning::Speedup{})).value;
}

void draw_winner(Lines& lines, const tuning::Trial& trial, const Tuning& result, Style style) {
  constexpr std::size_t kIndent = 9;
  std::vector<std::string> names{name_trial(trial)};
  for (const tuning::Trial& each : result.trials) {
    if (each.outcome == tuning::Trial::Outcome::kept_along && each.partner == trial.setting)
      names.push_back(name_trial(each));
  }
  const std::string factor = format_factor(gain_of(trial, result)) + 'x';
  lines.push_back(std::format("  {}  {}{}", style(Ink::green, fit(factor, 5)), join(names, ", "),
                              trial.line ? "  " + printable(place_of(trial)) : ""));
  lines.push_back(std::string(kIndent, ' ') + code_of(trial, result));
  std::vector<std::string> remarks;
  if (!describe_effect(trial).empty()) remarks.push_back(describe_effect(trial));
  if (trial.one_off_s >= 1) remarks.push_back(std::format("takes {} to compile", format_duration(trial.one_off_s)));
  if (!remarks.empty()) add_wrapped(lines, "It " + join(remarks, ", and ") + '.', kIndent, kIndent);
}

bool is_unclear(const tuning::Trial& trial) { return trial.speedup && trial.speedup->value >= 1.1; }

void draw_others(Lines& lines, const Tuning& result) {
  using enum tuning::Trial::Outcome;
  std::vector<std::string> no_gains;
  std::vector<std::string> untried;
  Lines rejections;
  for (const tuning::Trial& trial : result.trials) {
    if (trial.is_kept() || trial.outcome == replaced) continue;
    if (trial.outcome == no_gain && !is_unclear(trial)) {
      no_gains.push_back(
          std::format("{} ({}x)", name_trial(trial), format_factor(trial.speedup.value_or(tuning::Speedup{}).value)));
    } else if (trial.outcome == no_time) {
      untried.push_back(name_trial(trial));
    } else {
      add_wrapped(rejections, std::format("{}: {}", name_trial(trial), describe_outcome(trial)), 2, 4);
    }
  }
  if (!no_gains.empty()) add_wrapped(lines, "no gain: " + join(no_gains, ", "), 2, 4);
  lines.insert(lines.end(), rejections.begin(), rejections.end());
  if (!untried.empty())
    add_wrapped(
        lines,
        std::format("not tried{}: {}", result.was_interrupted ? "" : " within the --budget", join(untried, ", ")), 2,
        4);
}

std::string describe_scope_of_map(const Tuning& result) {
  std::string text = " That is the first map of over a second, and the rest of the job was not timed.";
  const Figure map_s = result.map_s();
  if (!map_s || result.result.config.empty()) return text;
  const double saved_s = *map_s * (1 - (1 / result.result.speedup.value));
  return text + std::format(" The map takes about {}, so each run saves about {}{}.", format_duration(*map_s),
                            format_duration(saved_s),
                            result.usd_per_hour ? " and " + format_dollars(*result.usd_per_hour * saved_s / 3600) : "");
}

std::string describe_speeds(const Tuning& result) {
  const tuning::Measured& measured = result.result;
  std::string text = measured.config.empty()
                         ? std::format("It runs at {} {}s/s.", format_rate(measured.baseline_per_s), result.unit)
                         : std::format("From {} to {} {}s/s.", format_rate(measured.baseline_per_s),
                                       format_rate(measured.per_s()), result.unit);
  if (result.map) return text + describe_scope_of_map(result);
  // The pauses are taken to stay as long as they were.
  const double saved_share = (1 - result.paused_share) * (1 - (1 / measured.speedup.value));
  if (result.paused_share >= 0.05) {
    text += std::format(" That leaves out pauses, such as evaluations, which took {} of the time.{}",
                        format_percent(result.paused_share),
                        measured.config.empty() ? ""
                                                : std::format(" With them the job is about {}x faster.",
                                                              format_factor(1 / (1 - saved_share))));
  }
  if (measured.config.empty() || !result.usd_per_hour) return text;
  const double saved = *result.usd_per_hour * (1 - (1 / measured.speedup.value));
  return text +
         (result.run_s
              ? std::format(" That saves {} of each run's {}.", format_dollars(saved * *result.run_s / 3600),
                            format_dollars(*result.usd_per_hour * *result.run_s / 3600))
              : std::format(" That saves {} of each {} spent.", format_dollars(*result.usd_per_hour * saved_share),
                            format_dollars(*result.usd_per_hour)));
}

std::string describe_precision(const Tuning& result) {
  if (!result.with_precision) return "";
  const std::string loss = result.loss_difference
                               ? std::format("; the mean loss differed by {} over {} steps",
                                             format_difference(*result.loss_difference), result.loss_steps)
                               : "";
  return std::format("{} {}x{} with precision={}{}.", result.result.config.empty() ? "It is" : "A further",
                     format_factor(result.with_precision->speedup.value / result.result.speedup.value),
                     result.result.config.empty() ? " faster" : "",
                     result.with_precision->config.at(Setting::precision), loss);
}

std::string apply_command(const Tuning& result, bool allows_precision) {
  return printable(std::format("stallwatch run --apply {}{} -- {}", quote_for_shell({result.file}),
                               allows_precision ? " --allow-precision" : "", quote_for_shell(result.command)));
}

}  // namespace

std::string name_trial(const tuning::Trial& trial) {
  return traits_of(trial.setting).name + (trial.to.empty() ? "" : '=' + trial.to);
}

std::string describe_outcome(const tuning::Trial& trial) {
  using enum tuning::Trial::Outcome;
  const std::string factor = format_factor(trial.speedup.value_or(tuning::Speedup{}).value) + 'x';
  switch (trial.outcome) {
    case kept: return factor + " faster";
    case kept_along: return std::format("measured together with {}", traits_of(trial.partner).name);
    case replaced: return factor + " faster, but a later trial gained more";
    case no_gain:
      return is_unclear(trial)
                 ? std::format("perhaps {}, but the timings vary too much to be sure. Is the machine busy?", factor)
                 : std::format("no gain ({})", factor);
    case not_repaid:
      return std::format("{} faster, which does not repay {} of compiling in this run", factor,
                         format_duration(trial.one_off_s));
    case not_confirmed: return factor + " in its trial, but fresh measurements did not confirm a gain";
    case rejected: return "rejected, because " + trial.detail;
    case crashed: return "rejected, because the job crashed: " + trial.detail;
    case hung: return "rejected, because the job hung";
    case low_memory:
      return std::format("rejected, because it left only {} of the memory free",
                         format_percent(trial.free_memory_share));
    case no_effect: return "it had no effect on this job";
    case not_applicable: return "it does not apply to this job, or the job has it already";
    case run_too_short: return "not tried, because the run is too short to repay compiling";
    case no_launches: return "not tried, because the job ends too soon. Give it more steps";
    case no_time: break;
  }
  return "not tried within the budget";
}

std::string code_of(const tuning::Trial& trial, const Tuning& result) {
  if (trial.to.empty()) return "";
  // A line is known only where the job collects by itself.
  if (trial.setting == Setting::gc && trial.line)
    return "gc.freeze()  # after the set-up, and remove this gc.collect()";
  std::string code = code_for(trial.setting, result.framework, trial.to);
  for (const tuning::Trial& each : result.trials) {
    // Both are arguments of the same call.
    if (each.outcome == tuning::Trial::Outcome::kept_along && each.partner == trial.setting && trial.is_kept())
      code.insert(code.size() - 1, std::format(", {}=True", option_name(each.setting, result.framework)));
  }
  return code;
}

std::string render_text(const Tuning& result, Style style) {
  Lines lines{style(Ink::bold, describe_headline(result))};
  for (const tuning::Trial& trial : result.trials | std::views::filter(is_winner))
    draw_winner(lines, trial, result, style);
  draw_others(lines, result);
  add_wrapped(lines, describe_speeds(result), 0, 0);
  if (!result.result.config.empty()) lines.push_back("Apply it: " + apply_command(result, false));
  if (result.result.config.empty() && !result.with_precision)
    lines.emplace_back("`stallwatch run -- COMMAND` shows where its time goes.");
  if (result.with_precision) {
    add_wrapped(lines, describe_precision(result), 0, 0);
    lines.push_back(result.result.config.empty() ? "Apply it: " + apply_command(result, true)
                                                 : "To apply that too, add --allow-precision after the file.");
  }
  return join_lines(lines);
}

std::string render_tuned_file(const Tuning& result) {
  const auto comment = [](const std::string& text) { return "# " + printable(text); };
  std::string machine = result.machine;
  std::erase_if(machine, [](char each) { return each == '"' || each == '\\'; });
  Lines lines{comment(std::format("Written by `stallwatch tune` on {}, {} UTC.", result.host,
                                  format_utc(result.measured_at_unix_s))),
              comment(describe_headline(result)),
              comment("Apply it: " + apply_command(result, false)),
              "",
              comment("The best values depend on the machine, so tune again on another kind."),
              std::format("machine = \"{}\"", printable(machine)),
              "",
              "[settings]"};
  for (const tuning::Trial& trial : result.trials | std::views::filter(&tuning::Trial::is_kept)) {
    const std::string effect = describe_effect(trial);
    std::string outcome =
        is_winner(trial) ? format_factor(gain_of(trial, result)) + "x faster" : describe_outcome(trial);
    outcome += effect.empty() ? "." : "; it " + effect + '.';
    lines.push_back(comment(trial.setting == Setting::precision
                                ? describe_precision(result) + " It is applied only with --allow-precision."
                                : outcome));
    lines.push_back(
        comment(std::format("In code{}: {}", trial.line ? ", at " + place_of(trial) : "", code_of(trial, result))));
    lines.push_back(
        std::format("{0} = {1}{2}{1}", traits_of(trial.setting).name, parse_integer(trial.to) ? "" : "\"", trial.to));
  }
  return join_lines(lines);
}

Lines describe_applied(const RunSummary& run) {
  std::vector<std::string> applied;
  Lines lines;
  for (const RequestedSetting& each : run.requested) {
    const std::string name = each.name + '=' + each.value;
    if (each.took_effect) {
      applied.push_back(name);
    } else {
      lines.push_back(std::format("not {}: {}", name, each.reason.value_or("nothing in the job needed it")));
    }
  }
  if (!applied.empty()) lines.insert(lines.begin(), join(applied, ", "));
  return lines;
}

}  // namespace stallwatch
