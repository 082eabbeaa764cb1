// Much of the run passes before its first step.
#include <algorithm>
#include <format>

#include "analysis/hot_lines.hpp"
#include "analysis/steady.hpp"
#include "analysis/training/progress.hpp"
#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Finding> find_startup(const Loop& loop) {
  constexpr double kWorthFixing = 0.25;
  constexpr double kLongOwnWork = 2;  // seconds
  constexpr double kLongForAnything = 60;
  const RankTotals& rank = loop.first();
  if (loop.run.is_excerpt) return std::nullopt;
  const double compile_s = seconds(rank.phase_ns[index_of(Phase::compile)]);
  const double setup_s = seconds(rank.began_ns.value_or(0) + rank.phase_ns[index_of(Phase::startup)]);

  const auto first_step =
      std::ranges::find_if(loop.run.intervals, [](const Totals& each) { return each.job.steps > 0; });
  const Totals before =
      sum_of({loop.run.intervals.begin(), first_step + (first_step != loop.run.intervals.end() ? 1 : 0)});
  const auto is_on_the_way = [&](const LineTotals& row) {
    return row.stage == "main" || row.stage == kTrainer || row.stage.ends_with(".py");
  };
  double imports_s = 0;
  for (const LineTotals& row : before.lines) {
    // A launcher's imports come before those of its ranks.
    if (row.part == kImports && is_on_the_way(row) && (row.rank == rank.rank || row.rank == kNoRank))
      imports_s += seconds(row.weight_ns);
  }
  imports_s = std::min(imports_s, setup_s);
  const double own_s = before.lines.empty() ? 0 : setup_s - imports_s;

  // Every short run is mostly imports and compiling, and any run is short until it has ended.
  const Figure left_s = measure_training(loop, rank).eta_s;
  const bool has_an_end = left_s || loop.facts.state == "finished";
  const double wall_s = loop.facts.wall_s + left_s.value_or(0);
  const bool is_long = setup_s + compile_s >= kLongForAnything;
  const double lost_s = is_long ? setup_s + compile_s : own_s;
  if (!has_an_end || lost_s < kLongOwnWork || lost_s < kWorthFixing * wall_s) return std::nullopt;

  const double largest_s = is_long ? std::max({own_s, imports_s, compile_s}) : own_s;
  Finding finding{
      .cause = "startup",
      .target = kTrainer,
      .lost_s = lost_s,
      .summary = std::format("Start-up takes {} of the run.", format_percent(ratio(setup_s + compile_s, wall_s))),
      .evidence = std::format("{} passed before training was under way: {} in imports, {} compiling, and {} "
                              "in the script's own set-up.",
                              format_duration(setup_s + compile_s), format_duration(imports_s),
                              format_duration(compile_s), format_duration(setup_s - imports_s)),
      .remedy =
          "Do the set-up once and keep its result: cache prepared data, and keep downloads (HF_HOME) "
          "on a local disk."};
  if (largest_s == compile_s) {
    finding.remedy =
        "Keep the compiler's cache between runs (TORCHINDUCTOR_CACHE_DIR), or do not compile a run this short.";
    finding.line = loop.line_in(rank, Phase::compile);
    return finding;
  }
  if (largest_s == imports_s) finding.remedy = "Put the Python environment on a local disk, and import less.";
  finding.line = hottest_line(before, "startup", [&](const LineTotals& row) {
    return is_on_the_way(row) && row.rank == rank.rank && (row.part == kImports) == (largest_s == imports_s);
  });
  return finding;
}

}  // namespace stallwatch
