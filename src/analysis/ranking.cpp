#include "analysis/ranking.hpp"

#include <algorithm>

#include "analysis/facts/parts.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

std::optional<std::string> bottleneck_stage(const Finding& finding, const Facts& facts) {
  if (finding.stage || !is_about_speed(finding.cause) || finding.cause == Cause::unknown) return finding.stage;
  if (facts.device && (finding.cause == Cause::device || finding.cause == Cause::gpu_throttle)) return "gpu";
  if (std::ranges::contains(facts.pipeline.stages, finding.target, &StageReport::name)) return finding.target;
  if (facts.loop && (facts.steady_loop() != nullptr || !facts.device))
    return finding.target == kLoader ? kLoader : kTrainer;
  if (facts.limit && !facts.measured.server) return facts.limit->stage.name;
  return facts.device ? std::optional<std::string>("gpu") : std::nullopt;
}

bool is_confident(const Finding& verdict, const Facts& facts) {
  const TrainingLoop* loop = facts.steady_loop();
  const bool has_enough_steps =
      loop != nullptr && loop->first().warm_steps >= 10 && warm_s(loop->first()) >= 1 && !loop->is_on_gpu();
  const bool is_own = verdict.confidence ? verdict.confidence == Confidence::high : has_enough_steps;
  if (!is_about_speed(verdict.cause)) return verdict.confidence != Confidence::low;
  if (facts.run.ending && facts.run.ending->is_cut != 0) return false;
  if (facts.device && verdict.priority == Priority::bound) return verdict.cause == Cause::device && is_own;
  if (facts.device && facts.device->timed && verdict.priority == Priority::waste) return facts.device->is_sure;
  // Phases and root causes are measured directly, so they need no replay.
  if (facts.loop || verdict.priority == Priority::root_cause || verdict.target == "generate") return is_own;
  if (facts.replay && facts.replay->check.decline && facts.replay->check.decline->casts_doubt()) return false;
  const double after_imports_s = facts.measured.run.wall_s - seconds(time_in_imports(facts.whole));
  const bool is_of_little = !facts.measured.training && !facts.run.is_excerpt && verdict.stage &&
                            3 * facts.stretch.length() < after_imports_s;
  return is_own && !is_of_little;
}

bool is_explained_by(const Finding& finding, const Finding& other) {
  return other.priority == Priority::root_cause && finding.priority == Priority::waste &&
         (is_general(finding.cause) || finding.cause == Cause::cores) && finding.stage == other.stage;
}

void list_fixes(Report& report, std::vector<Prediction> tried) {
  const auto add_fixes_of = [&](const Finding& finding) {
    for (const Fix& fix : finding.fixes) {
      const auto is_the_same = [&](const Fix& listed) {
        return listed.setting == fix.setting &&
               (fix.prediction.changes.empty() || listed.prediction.makes(fix.prediction.changes));
      };
      if (std::ranges::none_of(report.fixes, is_the_same)) report.fixes.push_back(fix);
    }
  };
  add_fixes_of(report.verdict);
  if (report.outranked) add_fixes_of(*report.outranked);
  std::ranges::for_each(report.findings, add_fixes_of);
  std::ranges::stable_sort(report.fixes, std::greater{}, [](const Fix& fix) { return fix.prediction.speedup(); });
  std::ranges::stable_sort(tried, std::greater{}, &Prediction::speedup);
  for (Prediction& each : tried) {
    if (std::ranges::none_of(report.fixes, [&](const Fix& fix) { return fix.prediction.makes(each.changes); }))
      (each.speedup() >= kLeastGain ? report.what_if : report.no_gain).push_back(std::move(each));
  }
}

}  // namespace

void rank(Report& report, Findings findings, std::vector<Prediction> tried, const Facts& facts) {
  for (Finding& finding : findings) finding.stage = bottleneck_stage(finding, facts);
  std::vector<Cause> symptoms;
  for (const Finding& finding : findings) std::ranges::copy(finding.explains, std::back_inserter(symptoms));
  std::erase_if(findings, [&](const Finding& each) {
    return each.priority != Priority::bound && std::ranges::contains(symptoms, each.cause);
  });
  std::ranges::stable_sort(findings, {}, [](const Finding& each) { return std::pair{each.priority, -each.lost_s}; });
  Finding& verdict = report.verdict = findings.front();
  verdict.confidence = verdict.cause == Cause::unknown ? Confidence::none
                       : is_confident(verdict, facts)  ? Confidence::high
                                                       : Confidence::low;
  verdict.stretch = verdict.stretch.value_or(facts.stretch);

  const bool gets_no_speed_advice = has_failed(report) || verdict.priority <= Priority::hang;
  for (const Finding& finding : findings) {
    const bool is_hidden = is_about_speed(finding.cause)
                               ? gets_no_speed_advice || is_explained_by(finding, verdict)
                               : verdict.cause == Cause::failed && &finding != findings.data();
    const bool is_superseded = finding.priority == Priority::error && verdict.priority < Priority::error;
    if (is_hidden || is_superseded) continue;
    if (finding.priority != Priority::bound) {
      report.findings.push_back(finding);
    } else if (verdict.priority == Priority::danger && finding.cause != Cause::unknown &&
               std::ranges::none_of(report.findings, is_about_speed, &Finding::cause)) {
      report.outranked = finding;
    }
  }
  std::ranges::stable_sort(report.findings, std::greater{}, &Finding::lost_s);
  if (!gets_no_speed_advice) list_fixes(report, std::move(tried));
}

}  // namespace stallwatch
