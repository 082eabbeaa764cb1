// torch.compile keeps compiling the model again.
#include "analysis/facts/samples.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

constexpr double kCostlyRecompiles = 0.1;
// Once for an evaluation and once for an epoch's short last batch is the usual price.
constexpr std::int64_t kMoreThanUsual = 3;

Finding find_in_steps(const TrainingLoop& loop) {
  constexpr std::size_t kPhase = index_of(Phase::recompile);
  const RankTotals& rank = loop.most([](const RankTotals& each) { return warm_s(each, Phase::recompile); });
  return {.cause = Cause::recompile,
          .target = kTrainer,
          .lost_s = seconds(rank.phase_ns[kPhase]),
          .share = warm_share(rank, Phase::recompile),
          .count = rank.pauses[kPhase],
          .evidence = Recompiles{.last_step = rank.last_pause_at[kPhase] + 1},
          .line = loop.line_in(rank, Phase::recompile)};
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
  const NamedValues& settings = facts.measured.run.settings;
  if (find_value(settings, "recompile_limit_hit") == "true") {
    std::any_cast<Recompiles&>(finding.evidence).has_given_up = true;
  } else if (finding.count < kMoreThanUsual || finding.share < kCostlyRecompiles) {
    return {};
  }
  // The record does not say what changed, so it is not known that dynamic shapes would help.
  if (find_value(settings, "compile_dynamic") != "true")
    finding.fixes = {untested_fix(facts, Setting::compile, "dynamic")};
  if (finding.get<Recompiles>().has_given_up) return {finding};
  return exposed(facts, std::move(finding), Idle::pause);
}

}  // namespace stallwatch
