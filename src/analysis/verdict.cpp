#include "analysis/verdict.hpp"

#include <algorithm>
#include <array>
#include <format>

#include "analysis/causes/causes.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

// A shared resource first: while one is short, the stage that suffers is not at fault.
constexpr std::array kRules{diagnose_paced_source, diagnose_small_buffer, diagnose_cpu_quota,
                            diagnose_gil,          diagnose_cores,        diagnose_lock,
                            diagnose_device,       diagnose_stage_cpu,    diagnose_stage_wait};

constexpr Nanos kLongEnoughToBeSure = kSecond;
constexpr double kLossWorthFixing = 0.2;

bool is_sure(const Limit& limit) {
  const JobTotals& job = limit.steady.job;
  const bool has_few_items = limit.stage.carries_items && limit.stage.items < 5;
  return !has_few_items && limit.steady.covered_ns >= kLongEnoughToBeSure && !limit.stage.sampled &&
         (limit.stage.time.busy() >= 0.7 || !limit.proof.cause.empty()) && job.dropped_events * 100 <= job.events;
}

Judgement from_diagnosis(const Diagnosis& diagnosis, const Limit& limit) {
  Judgement judgement{.verdict = {.cause = diagnosis.cause,
                                  .target = diagnosis.target,
                                  .stage = limit.stage.name,
                                  .summary = diagnosis.summary,
                                  .confidence = is_sure(limit) ? "high" : "low",
                                  .evidence = diagnosis.evidence,
                                  .remedy = diagnosis.remedy,
                                  .blames_other_programs = diagnosis.blames_other_programs}};
  if (const StageReport* next = limit.runner_up(); next != nullptr && diagnosis.target == limit.stage.name) {
    judgement.verdict.evidence +=
        std::format(" Next is {}, busy {} of the time.", next->name, format_percent(next->time.busy()));
  }
  if (const auto& lines = limit.stage.hot_lines; lines && !lines->empty())
    judgement.verdict.line = {.owner = limit.stage.name, .line = lines->front()};
  const bool is_proven = diagnosis.cause == limit.proof.cause;
  if (diagnosis.cause == "paced_source") return judgement;
  double lost_share = is_proven ? 1 - (1 / limit.proof.speedup) : diagnosis.lost_share;
  if (!is_proven && limit.takes_turns()) {
    lost_share = std::max(lost_share, 1 - limit.stage.time.busy());
    judgement.verdict.remedy = std::format("{} and {} work in turn: keep more items in flight, so that they overlap.",
                                           limit.stage.name, limit.runner_up()->name);
  }
  // A shared resource is named only when it is short, which is a loss whatever its size.
  if (lost_share < kLossWorthFixing && (diagnosis.cause.starts_with("stage_") || diagnosis.cause == "device"))
    return judgement;
  judgement.findings = {finding_of(judgement.verdict, lost_share * seconds(limit.steady.covered_ns))};
  return judgement;
}

Judgement judge_stretch(const Totals& steady, const PipelineReport& pipeline, Proof proof) {
  if (steady.covered_ns < kShortestJudged) {
    return {.verdict = {.summary = std::format(
                            "No verdict: {} of record is too short. A second or two of steady work would tell.",
                            format_duration(seconds(steady.covered_ns)))}};
  }
  const auto limit = find_limit(steady, pipeline, std::move(proof));
  if (!limit) {
    return {.verdict = {.summary = "No verdict: no stage was busy. All waited for a signal, a timer or each other; a "
                                   "record of whatever feeds them would tell."}};
  }
  for (const auto rule : kRules) {
    const auto diagnosis = rule(*limit);
    if (diagnosis && !std::ranges::contains(limit->proof.ruled_out, diagnosis->cause))
      return from_diagnosis(*diagnosis, *limit);
  }
  return {.verdict = {.target = limit->stage.name,
                      .stage = limit->stage.name,
                      .summary = std::format("{} sets the pace, but the record does not say what it waits for: perhaps "
                                             "the GIL, or a library's own lock. Spans around its calls would tell.",
                                             limit->stage.name),
                      .evidence = std::format("{}It was off the cores for {} of the time.", limit->queue_evidence(),
                                              format_percent(limit->stage.time.outside))}};
}

}  // namespace

Verdict verdict_of(const Finding& finding, const char* confidence) {
  return {.cause = finding.cause,
          .target = finding.target,
          .summary = finding.summary,
          .confidence = confidence,
          .evidence = finding.evidence,
          .remedy = finding.remedy,
          .line = finding.line};
}

Finding finding_of(const Verdict& verdict, double lost_s) {
  return {.cause = verdict.cause,
          .target = verdict.target.value_or(""),
          .lost_s = lost_s,
          .summary = verdict.summary,
          .evidence = verdict.evidence,
          .remedy = verdict.remedy,
          .line = verdict.line};
}

Judgement judge(const Totals& steady, const PipelineReport& pipeline, Proof proof) {
  Judgement judgement = judge_stretch(steady, pipeline, std::move(proof));
  judgement.verdict.from_s = seconds(steady.begin_ns);
  judgement.verdict.to_s = seconds(steady.end_ns);
  return judgement;
}

void replace_remedy(Report& report, const std::string& remedy) {
  report.verdict.remedy = remedy;
  for (Finding& finding : report.findings) {
    if (finding.cause == report.verdict.cause && finding.target == report.verdict.target) finding.remedy = remedy;
  }
}

}  // namespace stallwatch
