#include "view/json/models.hpp"

#include "analysis/units.hpp"
#include "view/json/parts.hpp"
#include "view/models.hpp"

namespace stallwatch {
namespace {

Json milliseconds(std::optional<Nanos> time) { return time ? Json(ratio(*time, kMillisecond)) : Json(); }

Json list(const auto& values, const auto& convert) {
  Json all = Json::array();
  for (const auto& value : values) all.push_back(convert(value));
  return all;
}

Json operator_json(const OperatorShare& share) {
  return {{"name", unless_empty(share.name)},
          {"op", share.op},
          {"provider", share.provider},
          {"nodes", share.nodes},
          {"total_ms", share.total_ms},
          {"time_share", share.time_share},
          {"bytes", share.bytes}};
}

Json provider_json(const ProviderShare& share) {
  return {{"name", share.name}, {"nodes", json(share.nodes)}, {"time_share", json(share.time_share)}};
}

void add_placement(Json& object, const Placement& placement) {
  const auto profiled = [&](const auto& shares) {
    return placement.operators.empty() ? Json() : list(shares, operator_json);
  };
  object["providers"] = placement.providers.empty() ? Json() : list(placement.providers, provider_json);
  object["fallback_share"] = json(placement.fallback_share);
  object["fallback_nodes"] = profiled(placement.fallback_nodes);
  object["copies"] = profiled(placement.copies);
  object["operators"] = profiled(placement.operators);
}

Json trial_json(const BenchReport& bench, const Trial& trial) {
  const auto measured = [&](const Json& figure) { return trial.failure.empty() ? figure : Json(); };
  return {{"provider", trial.provider},
          {"threads", trial.threads},
          {"batch_size", trial.batch},
          {"sessions", trial.sessions},
          {"offered_per_s", json(trial.offered_per_s)},
          {"per_s", measured(trial.per_s)},
          {"p50_ms", measured(milliseconds(trial.p50_ns))},
          {"p99_ms", measured(milliseconds(trial.p99_ns))},
          {"ram_mib", json(trial.ram_bytes.transform(mib_of_bytes))},
          {"vram_mib", json(trial.vram_bytes.transform(mib_of_bytes))},
          {"usd_per_million", json(usd_per_million(bench, trial))},
          {"windows", trial.windows},
          {"is_steady", trial.is_steady != 0},
          {"failure", unless_empty(trial.failure)}};
}

Json waiting_json(const Waiting& waiting) {
  return {{"name", waiting.name},
          {"count", waiting.count},
          {"waiting_p50_ms", json(waiting.waiting_p50_ms)},
          {"waiting_p99_ms", json(waiting.waiting_p99_ms)},
          {"service_p50_ms", json(waiting.service_p50_ms)},
          {"service_p99_ms", json(waiting.service_p99_ms)},
          {"in_service", json(waiting.in_service)}};
}

Json tensor_json(const DeclaredTensor& tensor) {
  const auto dimension = [](const auto& each) {
    return each.first >= 0 ? Json(each.first) : unless_empty(each.second);
  };
  return {{"name", tensor.name}, {"type", tensor.type}, {"shape", list(tensor.shape, dimension)}};
}

Json candidate_json(const Candidate& candidate) {
  return {{"provider", candidate.provider},
          {"run_ms", milliseconds(candidate.run_ns)},
          {"refusal", unless_empty(candidate.refusal)}};
}

}  // namespace

Json models_json(const std::vector<ModelReport>& models) {
  if (models.empty()) return {};
  return list(models, [](const ModelReport& model) {
    Json object{{"name", model.name},
                {"runs", model.runs},
                {"p50_ms", json(model.p50_ms)},
                {"p99_ms", json(model.p99_ms)},
                {"load_ms", json(model.load_ms)},
                {"first_run_ms", json(model.first_run_ms)},
                {"requested_providers", unless_empty(model.requested_providers)},
                {"profiled_runs", model.profiled_runs}};
    add_placement(object, model.placement);
    return object;
  });
}

Json bench_json(const Report& report) {
  if (!report.bench) return {};
  const BenchReport& bench = *report.bench;
  const Trial* best = best_trial(bench);
  return {{"run", report.run.name},
          {"path", bench.facts.path},
          {"inputs", bench.facts.inputs},
          {"max_latency_ms", milliseconds(bench.facts.max_latency_ns)},
          {"rate_per_s", json(bench.facts.rate_per_s)},
          {"best", best != nullptr ? trial_json(bench, *best) : Json()},
          {"python", best != nullptr ? Json(write_python(bench)) : Json()},
          {"model", models_json(report.models).front()},
          {"warnings", list(report.messages, [](const Message& message) { return message.text; })},
          {"trials", list(bench.trials, [&](const Trial& trial) { return trial_json(bench, trial); })}};
}

Json server_json(const ServerReport& server) {
  return {{"stage", server.stage},
          {"is_idle", server.is_idle},
          {"busy_share", json(server.busy_share)},
          {"lag_p50_ms", json(server.lag_p50_ms)},
          {"lag_p99_ms", json(server.lag_p99_ms)},
          {"requests", server.requests ? waiting_json(*server.requests) : Json()},
          {"queues", list(server.queues, waiting_json)}};
}

Json description_json(const ModelDescription& model) {
  Json metadata = Json::object();
  for (const auto& [key, value] : model.metadata) metadata[key] = value;
  Json object{{"name", model.facts.name},
              {"path", model.path},
              {"bytes", model.bytes},
              {"runtime_version", model.runtime_version},
              {"inputs", list(model.inputs, tensor_json)},
              {"outputs", list(model.outputs, tensor_json)},
              {"metadata", metadata},
              {"sample_rate", json(model.sample_rate)},
              {"load_ms", milliseconds(model.facts.load_ns)},
              {"first_run_ms", milliseconds(model.facts.first_run_ns)},
              {"steady_ms", milliseconds(model.steady_ns)},
              {"warm_up_inputs", unless_empty(model.warm_up_inputs)},
              {"warm_up_error", unless_empty(model.warm_up_error)},
              {"requested_providers", model.facts.requested},
              {"passed_over", model.passed_over},
              {"candidates", list(model.candidates, candidate_json)},
              {"is_choice_remembered", model.is_choice_remembered}};
  add_placement(object, model.placement);
  return object;
}

}  // namespace stallwatch
