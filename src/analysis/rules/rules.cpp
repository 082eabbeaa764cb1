#include "analysis/rules/rules.hpp"

#include <cmath>

#include "analysis/prediction/saving.hpp"

namespace stallwatch {
namespace {

Fix as_fix(const Prediction& prediction, const RunSummary& run) {
  const PredictedChange& change = prediction.changes.front();
  Fix fix{.setting = Setting::overlap, .to = kOn, .basis = Basis::replayed, .prediction = prediction};
  if (change.kind == replay::ChangeKind::overlap) return fix;
  const std::int64_t workers = std::max<std::int64_t>(change.loader_workers, 1);
  if (change.kind == replay::ChangeKind::replicas) {
    fix.setting = change.name == kLoader ? Setting::num_workers : Setting::replicas;
  } else {
    fix.setting = change.loader_workers > 0 ? Setting::prefetch_factor : Setting::capacity;
  }
  fix.line = line_of(run, fix.setting);
  fix.from = std::to_string(change.before / workers);
  fix.to = std::to_string(std::llround(change.value) / workers);
  return fix;
}

}  // namespace

Findings apply_rules(const Facts& facts) {
#define STALLWATCH_ROW(name, priority, is_removable, rule) rule,
  constexpr std::array kRules{STALLWATCH_CAUSES(STALLWATCH_ROW)};
#undef STALLWATCH_ROW
  Findings findings;
  for (const auto& rule : kRules) {
    if (std::ranges::find(kRules, rule) == &rule) std::ranges::move(rule(facts), std::back_inserter(findings));
  }
  return findings;
}

Fix untested_fix(const Facts& facts, Setting setting, std::string value) {
  const Measurements& measured = facts.measured;
  return {.setting = setting,
          .from = current_value(measured.run, setting),
          .to = std::move(value),
          .prediction = {.framework = framework_of(measured.run),
                         .unit = measured.throughput ? measured.throughput->unit : ""},
          .line = line_of(measured.run, setting)};
}

Fix estimated_fix(const Facts& facts, Setting setting, std::string value, double saved_share) {
  Fix fix = untested_fix(facts, setting, std::move(value));
  fix.basis = Basis::estimated;
  fix.prediction.gain = SavingEstimator(facts).save(saved_share);
  return fix;
}

Fix removing_fix(const Facts& facts, Setting setting, std::string value, const Finding& finding) {
  Fix fix = estimated_fix(facts, setting, std::move(value), ratio(finding.lost_s, facts.stretch.length()));
  fix.prediction.changes = {{{.kind = replay::ChangeKind::without, .name = name_of(finding.cause)}}};
  return fix;
}

Fix for_pool(Fix fix, const ThreadPool& pool) {
  fix.from = std::to_string(pool.threads);
  if (pool.library == Framework::torch) return fix;
  fix.prediction.framework = pool.library;
  fix.line.reset();
  return fix;
}

std::vector<Fix> replayed_fixes(const Facts& facts) {
  using enum replay::ChangeKind;
  std::vector<Fix> fixes;
  if (!facts.replay) return fixes;
  for (const Prediction& each : facts.replay->tried) {
    const replay::ChangeKind kind = each.changes.front().kind;
    if (((kind == replicas || kind == capacity) && each.speedup() >= kLeastGain) ||
        (kind == overlap && each.speedup() >= kLeastGainOfOverlap))
      fixes.push_back(as_fix(each, facts.measured.run));
  }
  return fixes;
}

Findings exposed(const Facts& facts, Finding finding, std::optional<Idle> why) {
  if (!facts.device) return {std::move(finding)};
  const DeviceView& device = *facts.device;
  const double idle = device.timed && why ? device.shares.idle_for(*why) : 1 - device.shares.busy;
  if (idle < (device.timed ? 0.1 : 1 - kSaturated)) return {};
  finding.lost_s = std::min(finding.lost_s, idle * device.length_s);
  return {std::move(finding)};
}

const DeviceView* timeline_to_judge(const Facts& facts) {
  return facts.device && facts.device->timed && !find_late_gpu(facts) ? &*facts.device : nullptr;
}

Finding on_gpu(const DeviceView& device, Cause cause, double share, std::any evidence) {
  return {.cause = cause,
          .target = "gpu",
          .lost_s = share * device.length_s,
          .share = share,
          .evidence = std::move(evidence)};
}

}  // namespace stallwatch
