#include "analysis/analyze.hpp"

#include "analysis/breakdown.hpp"
#include "analysis/cost.hpp"
#include "analysis/evidence.hpp"
#include "analysis/prediction/candidates.hpp"
#include "analysis/prediction/estimates.hpp"
#include "analysis/prediction/periods.hpp"
#include "analysis/ranking.hpp"
#include "analysis/rules/rules.hpp"
#include "analysis/unchecked.hpp"

namespace stallwatch {
namespace {

std::vector<Period> judge_periods(const Facts& facts) {
  std::vector<Period> periods;
  for (const Intervals intervals : find_periods(facts.steady_intervals, facts.pipeline.stages)) {
    const Run part{.start = facts.run.start,
                   .ending = RunEnding{.wall_ns = intervals.back().end_ns, .exit_code = 0},
                   .recorded_ns = intervals.back().end_ns,
                   .is_excerpt = true,
                   .intervals = {intervals.begin(), intervals.end()},
                   .notes = facts.run.notes};
    periods.push_back({.stretch = {.from = seconds(intervals.front().begin_ns), .to = seconds(intervals.back().end_ns)},
                       .verdict = analyze(part).verdict});
    if (facts.replay) add_best_change(periods.back(), facts.replay->tried);
  }
  return periods;
}

Report diagnose(const Facts& facts, const Predictor* predictor) {
  Findings findings = apply_rules(facts);
  std::vector<Prediction> tried = estimate_gains(findings, facts, predictor);
  Report report{facts.measured};
  rank(report, std::move(findings), std::move(tried), facts);
  if (facts.replay) {
    report.replay = facts.replay->check;
    report.periods = judge_periods(facts);
  }
  if (predictor != nullptr && predictor->kernels()) {
    report.kernel_replay = predictor->kernels()->check();
    report.syncs = predictor->kernels()->graph().syncs;
    if (facts.simulations() == nullptr && (!report.kernel_replay->decline || !has_a_recorder(facts.run)))
      report.replay = report.kernel_replay;
  }
  report.breakdown = break_down(facts);
  if (const auto* server = report.verdict.get_if<ServerKeepsUp>(); server != nullptr && report.server)
    report.server->is_idle = server->is_idle;
  report.not_checked = find_unchecked(facts, report.fixes);
  report.can_be_tuned = can_be_tuned(facts, report);
  add_costs(report, facts.run, facts.whole.covered_ns);
  return report;
}

}  // namespace

Report analyze(const Run& run) { return diagnose(Facts(run), nullptr); }

Analysis analyze(const Run& run, const DetailSource& detail) {
  Facts facts(run);
  Predictor predictor(facts, detail);
  facts.replay = simulate_candidates(predictor, facts);
  Report report = diagnose(facts, &predictor);
  return {.report = std::move(report), .predictor = std::move(predictor)};
}

Report analyze_last(Run run, Nanos stretch) {
  std::erase_if(run.intervals, [&](const Totals& interval) { return interval.end_ns <= run.recorded_ns - stretch; });
  run.is_excerpt = true;
  return analyze(run);
}

}  // namespace stallwatch
