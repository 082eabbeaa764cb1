#include "analysis/prediction/foresee.hpp"

#include "analysis/prediction/candidates.hpp"
#include "analysis/prediction/revise.hpp"
#include "analysis/training/rules.hpp"
#include "analysis/verdict.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

Setup describe_setup(const Report& report, const Totals& steady, const Loop* loop) {
  Setup setup{.cores = steady.job.cores.value_or(0)};
  for (const StageTotals& stage : steady.stages)
    setup.stages[stage.name] = {.replicas = stage.replicas, .is_pooled = stage.task_items > 0};
  for (const ChannelReport& channel : report.channels) setup.capacities[channel.name] = channel.capacity.value_or(0);
  if (report.throughput) {
    setup.unit = report.throughput->unit;
    setup.per_s = report.throughput->per_s;
  }
  if (loop == nullptr) return setup;
  setup.workers_setting = setting_names(*loop).workers;
  if (const auto workers = parse_integer(loop->setting("workers"))) setup.stages[kLoader].replicas = *workers;
  return setup;
}

void revise_verdict(Report& report, const Foresight& foresight, const Totals& steady, const PipelineReport& pipeline) {
  const Verdict& verdict = report.verdict;
  // A replay has no other programs in it, and its quota and device need no proof.
  if (verdict.cause == "cpu_quota" || verdict.cause == "device" || verdict.blames_other_programs) return;
  Proof proof = prove_cause(verdict, foresight.predictor, foresight.tried);
  const bool is_shared = verdict.cause == "gil" || verdict.cause == "lock" || verdict.cause == "cores";
  if (is_shared && !std::ranges::contains(proof.ruled_out, verdict.cause) &&
      (proof.cause.empty() || proof.cause == verdict.cause))
    return;
  auto [revised, findings] = judge(steady, pipeline, std::move(proof));
  if (revised.cause == "unknown") return;
  revised.elsewhere = verdict.elsewhere;
  report.verdict = std::move(revised);
  report.findings = std::move(findings);
}

}  // namespace

Foresight foresee(Report& report, const DeviceRecords& records, const Totals& steady, const PipelineReport& pipeline,
                  const DetailSource& source) {
  const auto device = view_devices(records);
  const Groundwork ground{records.run, report, records.whole, records.steady, device ? device->shares.busy : 0};
  Foresight foresight{.predictor = Predictor(ground, describe_setup(report, steady, records.loop), source)};
  report.replay = foresight.predictor.check();
  if (!foresight.predictor.check().reason.empty()) {
    // Training's phases are timed, so its verdict stands without a replay.
    if (foresight.predictor.check().casts_doubt && records.loop == nullptr && report.verdict.confidence == "high")
      report.verdict.confidence = "low";
    return foresight;
  }
  foresight.tried = try_candidates(foresight.predictor, report);
  list_fixes(report, foresight.tried);
  if (records.loop == nullptr) revise_verdict(report, foresight, steady, pipeline);
  agree_with_fixes(report, foresight.predictor.setup());
  return foresight;
}

}  // namespace stallwatch
