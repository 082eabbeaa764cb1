// torch.compile or JAX keeps compiling the same function again.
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

bool waits_for_most_steps(const Facts& facts) {
  std::int64_t reads = 0;
  for (const RangeTotals& range : facts.steady.ranges) reads += range.name.starts_with("read at ") ? range.count : 0;
  return 2 * reads >= facts.steady.job.steps;
}

// JAX reports each compile, with what changed.
Findings find_in_jax(const Facts& facts) {
  // An operation outside jit is compiled once for each shape, which a model's set-up alone makes a few of.
  constexpr std::int64_t kMoreThanSetUp = 8;
  const auto& compiles = facts.measured.compiles;
  const CompileReport& worst = *std::ranges::max_element(compiles, {}, &CompileReport::repeats_s);
  double all_s = 0;
  for (const CompileReport& each : compiles) all_s += each.repeats >= kMoreThanUsual ? each.repeats_s : 0;
  Finding finding{
      .cause = Cause::recompile, .priority = Priority::root_cause, .target = worst.function, .lost_s = all_s};
  finding.share = std::min(ratio(all_s, facts.stretch.length()), 1.0);
  if (const TrainingLoop* loop = facts.steady_loop()) finding = find_in_steps(*loop);
  const bool is_in_steps = facts.steady_loop() != nullptr;
  if (worst.repeats < (is_in_steps ? kMoreThanUsual : kMoreThanSetUp) || finding.share < kCostlyRecompiles ||
      (is_in_steps && finding.count < kMoreThanUsual))
    return {};
  finding.count = worst.count;
  finding.evidence = Recompiles{.function = worst};
  finding.confidence = Confidence::high;
  // Every compiled program is kept.
  finding.explains = {Cause::memory_growth, Cause::slowdown};
  if (worst.line)
    finding.line = {.owner = "compile", .line = {.place = *worst.line, .share = ratio(worst.repeats_s, all_s)}};
  if (finding.line) finding.line->line.place.function = worst.function;
  if (worst.reason == CompileReason::shape || worst.reason == CompileReason::new_function) {
    const Setting setting = worst.reason == CompileReason::shape ? Setting::fixed_shapes : Setting::jit_once;
    // The device works while the next step compiles, so its time is known only if the loop waits for it.
    const bool is_rest_known = !is_in_steps || finding.share < 0.5 || waits_for_most_steps(facts);
    finding.fixes = {is_rest_known ? estimated_fix(facts, setting, kOn, finding.share)
                                   : untested_fix(facts, setting, kOn)};
    finding.fixes.front().line = worst.line;
  }
  return {finding};
}

}  // namespace

Findings find_recompile(const Facts& facts) {
  if (!facts.measured.compiles.empty() && runs_on_jax(facts.measured.run)) return find_in_jax(facts);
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
