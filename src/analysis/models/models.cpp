#include "analysis/models/models.hpp"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "analysis/models/placement.hpp"
#include "analysis/throughput.hpp"
#include "analysis/units.hpp"
#include "analysis/verdict.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

// A later load keeps what an earlier one measured.
std::map<std::string, ModelFacts> latest_facts(const Inference& inference) {
  std::map<std::string, ModelFacts> latest;
  for (const ModelFacts& facts : inference.models)
    latest.try_emplace(facts.name, facts).first->second.in_use = facts.in_use;
  return latest;
}

void add_finding(Report& report, const Finding& finding, bool is_the_verdict) {
  report.findings.push_back(finding);
  std::ranges::stable_sort(report.findings, std::greater{}, &Finding::lost_s);
  if (!is_the_verdict) return;
  // What the stage's own finding would have gained, this one does.
  std::erase_if(report.findings, [&](const Finding& each) { return each.cause == report.verdict.cause; });
  const Verdict before = std::exchange(report.verdict, verdict_of(finding, "high"));
  report.verdict.stage = before.stage;
  report.verdict.elsewhere = before.elsewhere;
  report.verdict.from_s = before.from_s;
  report.verdict.to_s = before.to_s;
}

std::int64_t count_inferences(const Totals& totals) {
  std::int64_t runs = 0;
  for (const RangeTotals& range : totals.ranges) runs += range.is_call != 0 ? range.count : 0;
  return totals.job.step_items > 0 ? totals.job.step_items : runs;
}

}  // namespace

std::vector<ModelReport> measure_models(const Inference& inference, const std::vector<RangeReport>& ranges) {
  const auto milliseconds = [](Nanos time) { return ratio(time, kMillisecond); };
  std::vector<ModelReport> models;
  for (const RangeReport& range : ranges) {
    if (range.is_call && range.device == kHost)
      models.emplace_back(range.name, range.count, range.total_ms, range.p50_ms, range.p99_ms);
  }
  std::map<std::string, std::vector<NodeFacts>> nodes;
  for (const NodeFacts& each : inference.nodes) nodes[each.model].push_back(each);
  for (const auto& [name, facts] : latest_facts(inference)) {
    auto model = std::ranges::find(models, name, &ModelReport::name);
    if (model == models.end()) model = models.insert(model, {.name = name});
    model->load_ms = facts.load_ns.transform(milliseconds);
    model->first_run_ms = facts.first_run_ns.transform(milliseconds);
    model->requested_providers = facts.requested;
    model->providers_in_use = facts.in_use;
    model->profiled_runs = facts.profiled_runs;
    model->placement = place(facts, nodes[name]);
  }
  return models;
}

void judge_models(Report& report, const Run& run, const Totals& steady) {
  constexpr double kMuchOfTheTime = 0.3;
  for (const ModelReport& model : report.models) {
    const auto finding = find_cpu_fallback(model);
    if (!finding) continue;
    const auto calls = std::ranges::find(steady.ranges, model.name, &RangeTotals::name);
    const Verdict& verdict = report.verdict;
    const bool sets_the_pace = calls != steady.ranges.end() && (!verdict.stage || verdict.stage == calls->stage) &&
                               ratio(calls->total_ns, steady.covered_ns) >= kMuchOfTheTime;
    const bool is_settled = report.training || verdict.cause == "cpu_fallback" || verdict.cause == "paced_source";
    add_finding(report, *finding, !is_settled && (sets_the_pace || verdict.cause == "unknown"));
  }
  for (const ModelFacts& model : latest_facts(run.inference) | std::views::values) {
    const std::string& cause = report.verdict.cause;
    if (const auto finding = find_spinning_pool(report, model, steady))
      add_finding(report, *finding, cause == "cores" || cause == "stage_cpu");
  }
}

void judge_models_alone(Report& report, const Run& run, const Totals& whole) {
  const ModelReport& model = report.models.front();
  const auto per_second = [](const Totals& totals) {
    return ratio(count_inferences(totals), seconds(totals.covered_ns));
  };
  report.throughput = {.unit = "item",
                       .count = count_inferences(whole),
                       .per_s = model.runs > 0 ? Figure(per_second(whole)) : std::nullopt,
                       .relative_error = relative_error(run.intervals, per_second)};
  if (!run.inference.benches.empty())
    report.bench = {
        .facts = run.inference.benches.front(), .trials = run.inference.trials, .usd_per_hour = run.start.usd_per_hour};
  if (model.placement.operators.empty()) {
    report.verdict = {.summary = "No verdict: the profile has no operators. One with a run in it would tell."};
    return;
  }
  const OperatorShare& costliest = model.placement.operators.front();
  const bool is_on_the_cpu = costliest.provider == kCpuProvider;
  report.verdict = {
      .cause = is_on_the_cpu ? "stage_cpu" : "device",
      .target = model.name,
      .summary = std::format("{} spends {} of its time in {}, on {}.", model.name, format_percent(costliest.time_share),
                             costliest.op, short_provider_name(costliest.provider)),
      .confidence = run.ending && run.ending->is_cut != 0 ? "low" : "high",
      .evidence = std::format("That is {}, over {}.", format_count(costliest.nodes, "node"),
                              format_count(model.profiled_runs, "profiled run")),
      .remedy = is_on_the_cpu ? "To go faster, quantize the model or use an accelerator."
                              : "To go faster, use half precision or a smaller model.",
      .to_s = seconds(whole.end_ns)};
}

}  // namespace stallwatch
