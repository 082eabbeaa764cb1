#include "analysis/facts/models.hpp"

#include <algorithm>
#include <map>

#include "analysis/facts/placement.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

// A later load keeps what an earlier one measured.
std::map<std::string, ModelFacts> latest_facts(const Inference& inference) {
  std::map<std::string, ModelFacts> latest;
  for (const ModelFacts& facts : inference.models)
    latest.try_emplace(facts.name, facts).first->second.in_use = facts.in_use;
  return latest;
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

void add_models(Measurements& measured, const Run& run, const Totals& whole) {
  measured.models = measure_models(run.inference, measured.ranges);
  if (has_a_recorder(run) || measured.models.empty() || measured.training) return;
  const auto per_second = [](const Totals& totals) {
    return ratio(count_inferences(totals), seconds(totals.covered_ns));
  };
  measured.throughput = {.unit = "item",
                         .count = count_inferences(whole),
                         .per_s = measured.models.front().runs > 0 ? Figure(per_second(whole)) : std::nullopt};
  if (!run.inference.benches.empty())
    measured.bench = {
        .facts = run.inference.benches.front(), .trials = run.inference.trials, .usd_per_hour = run.start.usd_per_hour};
}

}  // namespace stallwatch
