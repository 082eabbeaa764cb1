// A benchmark's trials, and its best setting as Python.
#include <algorithm>
#include <format>
#include <ranges>

#include "analysis/facts/placement.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"
#include "view/explanation.hpp"
#include "view/models.hpp"

namespace stallwatch {
namespace {

std::string format_time(Nanos time) { return format_milliseconds(ratio(time, kMillisecond)); }

std::string conclude(const BenchReport& bench) {
  const BenchFacts& facts = bench.facts;
  const std::string limit = facts.max_latency_ns ? " with p99 under " + format_time(*facts.max_latency_ns) : "";
  const std::string load =
      facts.rate_per_s ? std::format(" at {} requests a second", format_rate(*facts.rate_per_s)) : "";
  if (const Trial* best = best_trial(bench)) return std::format("Best{}{}: {}.", load, limit, describe_config(*best));
  auto ran = bench.trials |
             std::views::filter([](const Trial& trial) { return trial.failure.empty() && !trial.offered_per_s; });
  if (ran.empty()) return "No setting ran.";
  const auto judged =
      bench.trials |
      std::views::filter([](const Trial& trial) { return trial.failure.empty() && trial.offered_per_s; }) |
      std::ranges::to<std::vector>();
  return std::format(
      "No setting {}{}{}. The most was {} a second, and the lowest p99 {}.", facts.rate_per_s ? "keeps up" : "runs",
      load, limit, format_rate(std::ranges::max(ran, {}, &Trial::per_s).per_s),
      format_time(
          std::ranges::min(judged.empty() ? ran | std::ranges::to<std::vector>() : judged, {}, &Trial::p99_ns).p99_ns));
}

std::string remark(const BenchReport& bench, const Trial& trial) {
  if (trial.offered_per_s) return trial.per_s < 0.95 * *trial.offered_per_s ? "falls behind" : "open loop";
  if (bench.facts.rate_per_s) return "closed loop";
  if (trial.p99_ns > bench.facts.max_latency_ns.value_or(INT64_MAX)) return "too slow";
  return trial.windows == 1 ? "one window" : trial.is_steady != 0 ? "" : "unsteady";
}

Lines draw_trials(const BenchReport& bench, Style style) {
  constexpr std::size_t kMostRows = 12;
  const auto row = [](char mark, std::string_view provider, const auto&... cells) {
    std::string text = std::vformat("{:>7} {:>5} {:>8} {:>10} {:>8} {:>8}  {}", std::make_format_args(cells...));
    return std::format("{} {} {}", mark, fit(provider, 10), text.substr(0, text.find_last_not_of(' ') + 1));
  };
  std::vector<const Trial*> shown;
  shown.reserve(bench.trials.size());
  for (const Trial& trial : bench.trials) shown.push_back(&trial);
  std::ranges::stable_sort(shown, std::greater{}, [&](const Trial* trial) {
    return std::tuple{trial == best_trial(bench), trial->offered_per_s.has_value(), trial->per_s};
  });
  Lines lines{style(Ink::dim, row(' ', "PROVIDER", "THREADS", "BATCH", "SESSIONS", "PER SECOND", "P50", "P99", ""))};
  for (const Trial* trial : shown | std::views::take(kMostRows)) {
    const bool ran = trial->failure.empty();
    const bool is_best = trial == best_trial(bench);
    const std::string text =
        row(is_best ? '>' : ' ', short_provider_name(trial->provider), trial->threads, trial->batch, trial->sessions,
            ran ? format_rate(trial->per_s) : "-", ran ? format_time(trial->p50_ns) : "-",
            ran ? format_time(trial->p99_ns) : "-", ran ? remark(bench, *trial) : "failed");
    lines.push_back(is_best ? style(Ink::bold, text) : text);
  }
  if (shown.size() > kMostRows) lines.push_back(std::format("  and {} more: see --json", shown.size() - kMostRows));
  return lines;
}

void add_best(Lines& lines, const BenchReport& bench, const Trial& best, std::int64_t runs, Style style) {
  add_labelled(lines, "Speed",
               std::format("{} inferences a second; {} takes {} at p50 and {} at p99, over {}", format_rate(best.per_s),
                           best.offered_per_s ? "a request" : "a run", format_time(best.p50_ns),
                           format_time(best.p99_ns), format_count(runs, "run")),
               2, style);
  if (best.is_steady == 0)
    add_labelled(lines, "", std::format("No three of {} windows agreed within 10%: is the machine busy?", best.windows),
                 1, style);
  if (best.ram_bytes) {
    add_labelled(lines, "Memory",
                 format_mebibytes(mib_of_bytes(*best.ram_bytes)) + " of RAM" +
                     (best.vram_bytes ? ", " + format_mebibytes(mib_of_bytes(*best.vram_bytes)) + " of VRAM" : ""),
                 1, style);
  }
  if (const auto usd = usd_per_million(bench, best))
    add_labelled(lines, "Cost",
                 std::format("{} for a million inferences, at {} an hour", format_dollars(*usd),
                             format_dollars(*bench.usd_per_hour)),
                 1, style);
}

}  // namespace

const Trial* best_trial(const BenchReport& bench) {
  const auto best = bench.facts.best;
  return best >= 0 && best < std::ssize(bench.trials) ? &bench.trials[static_cast<std::size_t>(*best)] : nullptr;
}

Figure usd_per_million(const BenchReport& bench, const Trial& trial) {
  return bench.usd_per_hour && trial.per_s > 0 ? Figure(1e6 * *bench.usd_per_hour / 3600 / trial.per_s) : std::nullopt;
}

std::string write_python(const BenchReport& bench) {
  const Trial& best = *best_trial(bench);
  std::string arguments = std::format("{}, provider={}, threads={}", quote_for_python(bench.facts.path),
                                      quote_for_python(lowercase(short_provider_name(best.provider))), best.threads);
  if (best.sessions > 1) arguments += std::format(", sessions={}", best.sessions);
  for (const std::string& argument : bench.facts.other_arguments) arguments += ", " + printable(argument);
  return std::format("import stallwatch\nmodel = stallwatch.Model({})\nbatch_size = {}{}\n", arguments, best.batch,
                     best.sessions > 1 ? std::format("  # call model.run from {} threads", best.sessions) : "");
}

std::string render_bench(const Report& report, Style style) {
  const BenchReport& bench = *report.bench;
  const ModelReport& model = report.models.front();
  const Trial* best = best_trial(bench);
  Lines lines;
  for (const std::string& line : wrap(conclude(bench), kScreenWidth, 3)) lines.push_back(style(Ink::bold, line));
  if (best != nullptr) add_best(lines, bench, *best, model.runs, style);
  for (const Message& message : report.messages) {
    if (!std::ranges::contains(report.quality.unseen, message.text))
      add_labelled(lines, "Warning", message.text, 2, style);
  }
  add_labelled(lines, "Operators", describe_operators(model.placement), 2, style);
  for (const Finding& finding : report.findings) {
    const Explanation text = explain(finding, report);
    add_labelled(lines, "Also", text.summary + ' ' + text.evidence, 4, style);
  }
  if (model.load_ms && model.first_run_ms) {
    add_labelled(lines, "Start",
                 std::format("load {}, first run {}", format_milliseconds(*model.load_ms),
                             format_milliseconds(*model.first_run_ms)),
                 1, style);
  }
  add_labelled(lines, "Fed with", join(bench.facts.inputs, "; "), 3, style);
  for (const std::string& unseen : report.quality.unseen) add_labelled(lines, "Left out", unseen, 3, style);
  if (const auto failed = std::ranges::find_if(bench.trials, [](const Trial& trial) { return !trial.failure.empty(); });
      failed != bench.trials.end())
    add_labelled(lines, "Failed", describe_config(*failed) + ": " + failed->failure, 2, style);
  add_labelled(lines, "Run", report.run.name, 1, style);
  lines.emplace_back();
  std::ranges::move(draw_trials(bench, style), std::back_inserter(lines));
  return join_lines(lines) + (best != nullptr ? '\n' + write_python(bench) : "");
}

}  // namespace stallwatch
