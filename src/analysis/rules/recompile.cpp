// torch.compile keeps compiling the model again.
#include "analysis/facts/samples.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

constexpr double kCostlyRecompiles = 0.1;
// Once for an evaluation and once for an epoch's short last batch is the usual price.
constexpr std::int64_t kMoreThanUsual = 3;

// A function that is made anew for each step is compiled as if for the first time.
double warm_compiles_s(const RankTotals& rank) { return warm_s(rank, Phase::recompile) + warm_s(rank, Phase::compile); }

Finding find_in_steps(const TrainingLoop& loop) {
  constexpr std::size_t kPhase = index_of(Phase::recompile);
  const RankTotals& rank = loop.most(warm_compiles_s);
  const bool is_anew = warm_s(rank, Phase::compile) > warm_s(rank, Phase::recompile);
  std::int64_t count = 0;
  std::int64_t last_step = 0;
  for (const Totals& interval : loop.run.intervals) {
    const RankTotals* row = find_rank(interval, rank.rank);
    if (row == nullptr) continue;
    // Such steps are not counted one by one, but an interval that has their time has at least one.
    const std::int64_t more =
        std::max<std::int64_t>(row->pauses[kPhase], is_anew && warm_s(*row, Phase::compile) > 0 ? 1 : 0);
    count += more;
    if (more > 0) last_step = is_anew ? row->position : row->last_pause_at[kPhase] + 1;
  }
  return {.cause = Cause::recompile,
          .target = kTrainer,
          .lost_s = seconds(rank.phase_ns[kPhase]) + warm_s(rank, Phase::compile),
          .share = ratio(warm_compiles_s(rank), warm_s(rank)),
          .count = count,
          .evidence = Recompiles{.last_step = last_step},
          .line = loop.line_in(rank, is_anew ? Phase::compile : Phase::recompile)};
}

// Outside training only the stack samples show compiling. It counts once a model call has ended.
Finding find_between_calls(const Facts& facts, const std::string& stage) {
  Finding finding{
      .cause = Cause::recompile, .priority = Priority::root_cause, .target = stage, .evidence = Recompiles{}};
  const auto is_compiling = [&](const LineTotals& row) {
    return row.stage == stage && row.known_frame == known_frame::kCompiling;
  };
  bool has_called = false;
  for (const Totals& interval : facts.steady_intervals) {
    const StageTotals* totals = find_stage(interval, stage);
    const bool calls = totals != nullptr && totals->calls > 0;
    double compiling_s = 0;
    for (const LineTotals& row : interval.lines)
      compiling_s += has_called && is_compiling(row) ? seconds(row.weight_ns) : 0;
    finding.lost_s += compiling_s;
    finding.count += calls && compiling_s > 0 ? 1 : 0;
    has_called = has_called || calls;
  }
  finding.share = std::min(ratio(finding.lost_s, facts.stretch.length()), 1.0);
  finding.line = hottest_line(facts.steady, "compile", is_compiling);
  return finding;
}

}  // namespace

Findings find_recompile(const Facts& facts) {
  if (facts.loop ? facts.steady_loop() == nullptr : !facts.limit) return {};
  Finding finding = facts.loop ? find_in_steps(*facts.loop) : find_between_calls(facts, facts.limit->stage.name);
  if (finding.count < kMoreThanUsual || finding.share < kCostlyRecompiles) return {};
  // The record does not say what changed, so it is not known that dynamic shapes would help.
  finding.fixes = {untested_fix(facts, Setting::compile, "dynamic")};
  return exposed(facts, std::move(finding), Idle::pause);
}

}  // namespace stallwatch
