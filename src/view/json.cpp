#include "view/json.hpp"

#include "view/json/models.hpp"
#include "view/json/parts.hpp"

namespace stallwatch {

std::string render_json(const Report& report) {
  return dump({{"schema", 1},
               {"run", json(report.run)},
               {"throughput", json(report.throughput)},
               {"verdict", verdict_json(report)},
               {"findings", findings_json(report)},
               {"fixes", json(report.fixes)},
               {"what_if", json(report.what_if)},
               {"no_gain", json(report.no_gain)},
               {"replay", json(report.replay)},
               {"phases", periods_json(report)},
               {"stages", json(report.stages)},
               {"channels", json(report.channels)},
               {"ranges", json(report.ranges)},
               {"training", json(report.training)},
               {"generation", json(report.generation)},
               {"maps", unless_empty(report.maps)},
               {"compiles", unless_empty(report.compiles)},
               {"metrics", metrics_json(report.metrics)},
               {"memory", json(report.memory)},
               {"resources", json(report.resources)},
               {"gpus", unless_empty(report.gpus)},
               {"kernels", unless_empty(report.kernels)},
               {"profile", profile_json(report)},
               {"breakdown", unless_empty(report.breakdown)},
               {"models", models_json(report.models)},
               {"bench", bench_json(report)},
               {"server", json(report.server)},
               {"cost", json(report.cost)},
               {"quality", quality_json(report)},
               {"messages", json(report.messages)},
               {"last_events", last_events_json(report)},
               {"stacks", json(report.stacks)}});
}

std::string render_json(const Comparison& comparison) {
  return dump({{"schema", 1},
               {"unit", comparison.unit},
               {"before", json(comparison.before)},
               {"after", json(comparison.after)},
               {"speedup", json(comparison.speedup.value)},
               {"low", json(comparison.speedup.low)},
               {"high", json(comparison.speedup.high)},
               {"beyond_noise", json(comparison.speedup.is_beyond_noise())},
               {"whole_run", json(comparison.whole_run)},
               {"service", json(comparison.service)},
               {"differences", json(comparison.differences)},
               {"phases", json(comparison.phases)},
               {"modules", unless_empty(comparison.modules)},
               {"operators", unless_empty(comparison.operators)},
               {"prediction", json(comparison.prediction)}});
}

std::string render_json(const WhatIf& whatif) {
  Json document{{"schema", 1}, {"run", json(whatif.run)}};
  document.update(json(whatif.prediction));
  return dump(document);
}

std::string render_json(const std::vector<ListedProcess>& processes) { return dump(json(processes)); }

std::string render_json(const ModelDescription& model) { return dump(description_json(model)); }

std::string render_bench_json(const Report& report) { return dump(bench_json(report)); }

std::string render_json_list(const std::vector<Report>& reports) {
  Json list = Json::array();
  for (const Report& report : reports) {
    Json entry = json(report.run);
    entry["verdict"] = verdict_json(report);
    entry["cost"] = json(report.cost);
    list.push_back(std::move(entry));
  }
  return dump(list);
}

}  // namespace stallwatch
