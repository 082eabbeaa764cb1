#include "analysis/training/judge.hpp"

#include <algorithm>
#include <format>

#include "analysis/causes/causes.hpp"
#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr std::array kTrainingRules{
    find_oversubscription, find_slow_rank, find_input, find_worker_restart,     find_communication, find_checkpoint,
    find_evaluation,       find_recompile, find_gc,    find_work_outside_model, find_startup};

constexpr std::int64_t kFewestSteps = 3;

std::vector<Finding> collect_findings(const Loop& loop, const Judgement& as_pipeline) {
  std::vector<Finding> findings;
  for (const Finding& finding : as_pipeline.findings) {
    // That a job uses all its cores is no loss.
    if (finding.cause == "cpu_quota" || (finding.cause == "cores" && finding.summary.starts_with("Other")))
      findings.push_back(finding);
  }
  for (const auto rule : kTrainingRules) {
    if (auto finding = rule(loop)) findings.push_back(std::move(*finding));
  }
  // While the cores are short, what suffers from that is not at fault, and more workers would make it worse.
  const bool cores_are_short = std::ranges::any_of(findings, [](const Finding& finding) {
    return finding.cause == "cpu_quota" || (finding.cause == "oversubscription" && finding.target != kTrainer);
  });
  if (cores_are_short) std::erase_if(findings, [](const Finding& finding) { return finding.cause == "input"; });
  std::ranges::stable_sort(findings, std::greater{}, &Finding::lost_s);
  return findings;
}

Verdict describe_healthy(const Loop& loop) {
  const RankTotals& rank = loop.first();
  constexpr std::array kWork{Phase::forward, Phase::backward, Phase::optimizer, Phase::other};
  const double model =
      warm_share(rank, Phase::forward) + warm_share(rank, Phase::backward) + warm_share(rank, Phase::optimizer);
  const StageReport* trainer = loop.stage(kTrainer);
  const double waiting = trainer != nullptr ? trainer->time.outside - ratio(exchange_s(rank), warm_s(rank)) : 0;
  const bool computes = trainer == nullptr || trainer->time.computing + trainer->time.core_wait >= waiting;
  if (trainer != nullptr && trainer->time.device >= 0.5) return verdict_of(wait_for_device(*trainer), "");
  const auto ms = [&](Phase phase) { return format_milliseconds(ms_per_step(rank, warm_s(rank, phase))); };
  const std::string device = loop.setting("device");
  return {.cause = computes ? "stage_cpu" : "stage_wait",
          .target = kTrainer,
          .summary = std::format("The {} sets the pace: forward, backward and the optimizer take {} of the {}time.",
                                 model >= 0.5 ? "model" : "training loop", format_percent(model),
                                 device.empty() || device == "cpu" ? "" : "host's "),
          .evidence = std::format("A step spends {} in forward, {} in backward, {} in the optimizer and {} on the rest "
                                  "of the loop.",
                                  ms(Phase::forward), ms(Phase::backward), ms(Phase::optimizer), ms(Phase::other)),
          .remedy = computes ? "To go faster, use mixed precision, torch.compile, a smaller model or faster hardware."
                             : "The loop mostly waits rather than computes; see what for at the line above.",
          .line = loop.line_in(rank, std::ranges::max(kWork, {}, [&](Phase phase) { return warm_s(rank, phase); }))};
}

}  // namespace

Judgement judge_training(const Loop& loop, const Judgement& as_pipeline) {
  const RankTotals& rank = loop.first();
  if (rank.warm_steps < kFewestSteps || warm_s(rank) < seconds(kShortestJudged)) {
    Judgement judgement{
        .verdict = {.summary = std::format(
                        "No verdict: after its cold first steps, training made {} more in {}. Five steps and a "
                        "second would tell.",
                        rank.warm_steps, format_duration(warm_s(rank)))}};
    if (const auto startup = find_startup(loop))
      judgement = {.verdict = verdict_of(*startup, "low"), .findings = {*startup}};
    return judgement;
  }
  Judgement judgement{.findings = collect_findings(loop, as_pipeline)};
  Verdict& verdict = judgement.verdict;
  verdict = judgement.findings.empty() ? describe_healthy(loop) : verdict_of(judgement.findings.front(), "");
  const std::string device = loop.setting("device");
  const bool sees_all_the_work = device.empty() || device == "cpu";
  verdict.confidence = rank.warm_steps >= 10 && warm_s(rank) >= 1 && sees_all_the_work ? "high" : "low";
  verdict.stage = verdict.target == kLoader ? kLoader : kTrainer;
  verdict.to_s = seconds(rank.stepped_at_ns);
  verdict.from_s = std::max(verdict.to_s - warm_s(rank), 0.0);
  return judgement;
}

}  // namespace stallwatch
