// Much of the run passes before its first step.
#include "analysis/facts/progress.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {

Findings find_startup(const Facts& facts) {
  constexpr double kWorthFixing = 0.25;
  constexpr double kLongOwnWorkS = 2;
  constexpr double kLongForAnything = 60;
  if (!facts.loop || facts.run.is_excerpt) return {};
  const TrainingLoop& loop = *facts.loop;
  const RankTotals& rank = loop.first();
  double compile_s = seconds(rank.phase_ns[index_of(Phase::compile)]);
  double setup_s = seconds(rank.began_ns.value_or(0) + rank.phase_ns[index_of(Phase::startup)]);

  const auto first_step =
      std::ranges::find_if(loop.run.intervals, [](const Totals& each) { return each.job.steps > 0; });
  const Totals before =
      sum_of({loop.run.intervals.begin(), first_step + (first_step != loop.run.intervals.end() ? 1 : 0)});
  // JAX compiles a model's initialization and its first step before the loop is known to train.
  for (const CompileTotals& row : before.compiles) {
    const double time_s = runs_on_jax(facts.measured.run) ? std::min(seconds(row.total_ns), setup_s) : 0;
    compile_s += time_s;
    setup_s -= time_s;
  }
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
  if (!has_an_end || lost_s < kLongOwnWorkS || lost_s < kWorthFixing * wall_s) return {};

  const double largest_s = is_long ? std::max({own_s, imports_s, compile_s}) : own_s;
  using Largest = Startup::Largest;
  const Largest largest = largest_s == compile_s   ? Largest::compiling
                          : largest_s == imports_s ? Largest::imports
                                                   : Largest::setup;
  const auto is_in_the_largest = [&](const LineTotals& row) {
    return is_on_the_way(row) && row.rank == rank.rank && (row.part == kImports) == (largest == Largest::imports);
  };
  return {
      {.cause = Cause::startup,
       .target = kTrainer,
       .lost_s = lost_s,
       .share = ratio(setup_s + compile_s, wall_s),
       .evidence =
           Startup{
               .setup_s = setup_s - imports_s, .imports_s = imports_s, .compiling_s = compile_s, .largest = largest},
       .line = largest == Largest::compiling ? loop.line_in(rank, Phase::compile)
                                             : hottest_line(before, "startup", is_in_the_largest)}};
}

}  // namespace stallwatch
