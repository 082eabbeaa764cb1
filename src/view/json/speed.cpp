// The figures behind the verdict.
#include "view/json/models.hpp"
#include "view/json/parts.hpp"

namespace stallwatch {

Json json(const Throughput& throughput) {
  return {{"unit", json(throughput.unit)},
          {"count", json(throughput.count)},
          {"per_s", json(throughput.per_s)},
          {"samples_per_s", json(throughput.samples_per_s)},
          {"tokens_per_s", json(throughput.tokens_per_s)},
          {"padding_share", json(throughput.padding_share)}};
}

Json json(const HotLine& line) {
  return {{"file", line.place.file},
          {"line", line.place.line},
          {"function", line.place.function},
          {"share", json(line.share)},
          {"inside", json(line.inside)}};
}

Json json(const BlamedLine& blamed) { return json(blamed.line); }

Json json(const ServerReport& server) {
  Json object = server_json(server);
  object["blocking_line"] = json(server.blocking_line);
  return object;
}

Json json(const TimeSplit& time) {
  return {{"computing", json(time.computing)}, {"core_wait", json(time.core_wait)}, {"gil", json(time.gil)},
          {"lock", json(time.lock)},           {"outside", json(time.outside)},     {"device", json(time.device)},
          {"starved", json(time.starved)},     {"blocked", json(time.blocked)},     {"idle", json(time.idle)}};
}

Json json(const Part& part) { return {{"name", part.name}, {"share", json(part.share)}}; }

Json json(const StageReport& stage) {
  return {{"name", json(stage.name)},
          {"replicas", json(stage.replicas)},
          {"items", json(stage.items)},
          {"cpu_ms_per_item", json(stage.cpu_ms_per_item)},
          {"exec_ms_per_item", json(stage.exec_ms_per_item)},
          {"stall_ms_per_item", json(stage.stall_ms_per_item)},
          {"starved_share", json(stage.starved_share)},
          {"blocked_share", json(stage.blocked_share)},
          {"cpu_share", json(stage.cpu_share)},
          {"exec_share", json(stage.exec_share)},
          {"cpu_pct_of_pipeline", json(stage.cpu_pct_of_pipeline)},
          {"in_fill_pct", json(stage.in_fill_pct)},
          {"out_fill_pct", json(stage.out_fill_pct)},
          {"pressure", json(stage.pressure)},
          {"hot_lines", json(stage.hot_lines)},
          {"parts", json(stage.parts)},
          {"sampled", json(stage.sampled)},
          {"time", json(stage.time)},
          {"cores_used", json(stage.cores_used)},
          {"busy_ms_per_item", json(stage.busy_ms_per_item)},
          {"gil_share", json(stage.gil_share)}};
}

Json json(const ChannelReport& channel) {
  return {{"name", json(channel.name)},
          {"producers", json(channel.producers)},
          {"consumers", json(channel.consumers)},
          {"capacity", json(channel.capacity)},
          {"mean_fill_pct", json(channel.mean_fill_pct)},
          {"mean_depth", json(channel.mean_depth)},
          {"puts", json(channel.puts)},
          {"gets", json(channel.gets)}};
}

Json json(const RangeReport& range) {
  return {{"name", json(range.name)},    {"domain", json(range.domain)},     {"device", json(range.device)},
          {"count", json(range.count)},  {"total_ms", json(range.total_ms)}, {"p50_ms", json(range.p50_ms)},
          {"p99_ms", json(range.p99_ms)}};
}

Json json(const PhaseFigures& figures) {
  Json by_name;
  for (std::size_t phase = 0; phase < figures.size(); ++phase) by_name[kPhaseNames[phase]] = json(figures[phase]);
  return by_name;
}

Json json(const RankReport& rank) {
  return {{"rank", json(rank.rank)},
          {"steps", json(rank.steps)},
          {"phases", json(rank.phases)},
          {"step_ms", json(rank.step_ms)},
          {"exchange_ms", json(rank.exchange_ms)},
          {"last_phase", json(rank.phase)}};
}

Json json(const Training& training) {
  const RankReport* lead = training.by_rank.empty() ? nullptr : &training.by_rank[training.lead];
  return {{"steps", json(training.steps)},
          {"total_steps", json(training.total_steps)},
          {"epoch", json(training.epoch)},
          {"eta_s", json(training.eta_s)},
          {"ranks", json(training.ranks)},
          {"step_p50_ms", json(training.step_p50_ms)},
          {"step_p99_ms", json(training.step_p99_ms)},
          {"device_phases", json(training.device_phases)},
          {"phases", lead != nullptr ? json(lead->phases) : Json()},
          {"phases_of_rank", lead != nullptr ? json(lead->rank) : Json()},
          {"skipped_steps", json(training.skipped_steps)},
          {"resumed_from", json(training.resumed_from)},
          {"cold_steps", json(training.cold_steps)},
          {"cold_s", json(training.cold_s)},
          {"by_rank", json(training.by_rank)}};
}

}  // namespace stallwatch
