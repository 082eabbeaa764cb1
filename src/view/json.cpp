#include "view/json.hpp"

#include <chrono>
#include <cmath>
#include <format>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "view/models_json.hpp"

namespace stallwatch {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json json(const std::optional<T>& value);
template <class T>
Json json(const std::vector<T>& values);

Json json(bool value) { return value; }
Json json(std::int64_t value) { return value; }
Json json(const std::string& text) { return text; }

Json json(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

Json settings(const Facts& facts) {
  Json all;
  for (const auto& [name, text] : facts) {
    const auto number = parse_integer(text);
    all[name] = number ? Json(*number) : text == "true" || text == "false" ? Json(text == "true") : Json(text);
  }
  return all;
}

Json moment(std::optional<std::int64_t> unix_s) {
  return unix_s ? Json(std::format("{:%FT%TZ}", std::chrono::sys_seconds(std::chrono::seconds(*unix_s)))) : Json();
}

Json json(const Machine& machine) {
  const auto text = [](const std::string& words) { return words.empty() ? Json() : Json(words); };
  return {{"target", text(machine.target)},
          {"kind", text(machine.kind)},
          {"state", machine.state},
          {"id", text(machine.id)},
          {"description", text(machine.description)},
          {"detail", text(machine.detail)},
          {"trouble", text(machine.trouble)},
          {"usd_per_hour", json(machine.usd_per_hour)},
          {"uptime_s", json(machine.uptime_s)},
          {"spent_usd", json(machine.spent_usd())},
          {"stopped_usd_per_month", json(machine.stopped_usd_per_month)},
          {"deadline", moment(machine.deadline)},
          {"ended_at", moment(machine.is_end_known ? machine.ended_at : std::nullopt)},
          {"results_folder", text(machine.results_folder)},
          {"has_results", machine.has_results}};
}

Json json(const RunFacts& run) {
  Json versions = Json::object();
  for (const auto& [name, version] : run.versions) versions.emplace(name, version);

  return {{"name", json(run.name)},
          {"state", json(run.state)},
          {"outcome", json(run.outcome)},
          {"command", json(run.command)},
          {"exit_code", json(run.exit_code)},
          {"signal", json(run.signal)},
          {"wall_s", run.is_timed ? json(run.wall_s) : Json()},
          {"hosts", json(run.hosts)},
          {"started_at", moment(run.started_at_unix_ns.transform([](std::int64_t ns) { return ns / kSecond; }))},
          {"git_commit", json(run.git_commit)},
          {"versions", versions},
          {"settings", settings(run.settings)},
          {"machine", run.machine ? json(*run.machine) : Json()}};
}

Json json(const Throughput& throughput) {
  return {{"unit", json(throughput.unit)},
          {"count", json(throughput.count)},
          {"per_s", json(throughput.per_s)},
          {"samples_per_s", json(throughput.samples_per_s)},
          {"tokens_per_s", json(throughput.tokens_per_s)}};
}

Json json(const HotLine& line) {
  return {{"file", line.place.file},
          {"line", line.place.line},
          {"function", line.place.function},
          {"share", json(line.share)},
          {"inside", json(line.inside)}};
}

Json json(const BlamedLine& blamed) { return json(blamed.line); }

Json json(const Verdict& verdict) {
  return {{"cause", json(verdict.cause)},     {"target", json(verdict.target)},
          {"summary", json(verdict.summary)}, {"confidence", json(verdict.confidence)},
          {"stage", json(verdict.stage)},     {"evidence", json(verdict.evidence)},
          {"remedy", json(verdict.remedy)},   {"elsewhere", json(verdict.elsewhere)},
          {"from_s", json(verdict.from_s)},   {"to_s", json(verdict.to_s)},
          {"line", json(verdict.line)},       {"worth_trying", json(verdict.worth_trying)}};
}

Json json(const ServerReport& server) {
  Json object = server_json(server);
  object["blocking_line"] = json(server.blocking_line);
  return object;
}

Json json(const Finding& finding) {
  return {{"cause", json(finding.cause)},       {"target", json(finding.target)},     {"lost_s", json(finding.lost_s)},
          {"lost_usd", json(finding.lost_usd)}, {"evidence", json(finding.evidence)}, {"remedy", json(finding.remedy)},
          {"summary", json(finding.summary)},   {"line", json(finding.line)}};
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

Json json(const Frame& frame) { return {{"file", frame.file}, {"line", frame.line}, {"function", frame.function}}; }

Json json(const StackSample& thread) {
  return {{"stage", thread.stage},
          {"rank", thread.rank != kNoRank ? Json(thread.rank) : Json()},
          {"pid", thread.thread.pid},
          {"tid", thread.thread.tid},
          {"frames", json(thread.stack)}};
}

Json json(const ComparedRun& run) { return {{"name", run.name}, {"per_s", json(run.per_s)}, {"cause", run.cause}}; }

Json json(const Difference& difference) {
  return {{"kind", difference.kind},
          {"name", difference.name},
          {"before", json(difference.before)},
          {"after", json(difference.after)}};
}

Json json(const PhaseChange& change) {
  return {{"phase", change.phase}, {"before_ms", json(change.before_ms)}, {"after_ms", json(change.after_ms)}};
}

Json json(const Cost& cost) {
  return {{"usd_per_hour", json(cost.usd_per_hour)},
          {"spent_usd", json(cost.spent_usd)},
          {"wasted_usd", json(cost.wasted_usd)},
          {"projected_usd", json(cost.projected_usd)},
          {"usd_per_million_tokens", json(cost.usd_per_million_tokens)}};
}

Json json(const Quality& quality) {
  return {{"events", json(quality.events)},
          {"dropped_events", json(quality.dropped_events)},
          {"unpaired_ranges", json(quality.unpaired_ranges)},
          {"damaged_blocks", json(quality.damaged_blocks)},
          {"overhead_pct", json(quality.overhead_pct)},
          {"recorder_cpu_s", json(quality.recorder_cpu_s)},
          {"hooks", json(quality.hooks)},
          {"unseen", json(quality.unseen)}};
}

Json json(const Message& message) {
  return {{"time_s", json(message.time_s)}, {"level", json(message.level)}, {"text", json(message.text)}};
}

Json json(const LastMoment& moment) {
  return {{"time_s", json(moment.time_s)}, {"stage", json(moment.stage)}, {"text", json(moment.text)}};
}

Json json(const Resources& resources) {
  return {{"cores", json(resources.cores)},
          {"cores_used", json(resources.cores_used)},
          {"quota_cores", json(resources.quota_cores)},
          {"throttled_share", json(resources.throttled_share)},
          {"disk_read_mib", json(resources.disk_read_mib)},
          {"disk_written_mib", json(resources.disk_written_mib)}};
}

Json metrics(const std::vector<MetricTotals>& all) {
  Json by_name = Json::object();
  for (const MetricTotals& metric : all) {
    const bool has_finite = metric.count > metric.nonfinite;
    by_name[metric.name] = {{"count", json(metric.count)},
                            {"first", json(metric.first)},
                            {"last", json(metric.last)},
                            {"min", has_finite ? json(metric.min) : Json()},
                            {"max", has_finite ? json(metric.max) : Json()},
                            {"last_step", json(metric.last_step)},
                            {"nonfinite", json(metric.nonfinite)}};
  }
  return by_name;
}

Json json(VramScope scope) { return scope == VramScope::none ? Json() : Json(name_of(scope)); }

// Null for text that is empty.
Json known(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json json(const RegionReport& region) {
  return {{"name", json(region.name)},
          {"count", json(region.count)},
          {"ram_delta_mib", json(region.ram_delta_mib)},
          {"ram_peak_mib", json(region.ram_peak_mib)},
          {"vram_delta_mib", json(region.vram_delta_mib)},
          {"vram_peak_mib", json(region.vram_peak_mib)},
          {"vram_scope", json(region.vram_scope)}};
}

Json json(const ProcessReport& process) {
  return {{"name", json(process.name)},
          {"rank", json(process.rank)},
          {"pid", json(process.pid)},
          {"processes", json(process.processes)},
          {"peak_mib", json(process.peak_mib)}};
}

Json json(const MemoryMoment& moment) {
  return {{"time_s", json(moment.time_s)},
          {"used_mib", json(moment.used_mib)},
          {"room_mib", json(moment.room_mib)},
          {"step", json(moment.step)}};
}

Json json(const MemoryReport& memory) {
  return {{"peak_rss_mib", json(memory.peak_rss_mib)},
          {"peak_pss_mib", json(memory.peak_pss_mib)},
          {"limit_mib", json(memory.limit_mib)},
          {"growth_mib_per_hour", json(memory.growth_mib_per_hour)},
          {"growth_mib_per_step", json(memory.growth_mib_per_step)},
          {"full_in_s", json(memory.full_in_s)},
          {"growing", json(memory.growing)},
          {"peak_shm_mib", json(memory.peak_shm_mib)},
          {"shm_size_mib", json(memory.shm_size_mib)},
          {"torch_peak_allocated_mib", json(memory.torch_peak_allocated_mib)},
          {"torch_peak_reserved_mib", json(memory.torch_peak_reserved_mib)},
          {"processes", json(memory.processes)},
          {"regions", json(memory.regions)},
          {"last_moments", json(memory.last_moments)}};
}

Json json(const GpuReport& gpu) {
  Json idle_for;
  for (std::size_t why = 0; gpu.idle_for && why < kIdles; ++why) idle_for[kIdleNames[why]] = json((*gpu.idle_for)[why]);
  Json throttled;
  for (const Part& reason : gpu.throttled.value_or(std::vector<Part>{})) throttled[reason.name] = json(reason.share);
  return {{"index", json(gpu.index)},
          {"uuid", json(gpu.uuid)},
          {"name", json(gpu.name)},
          {"rank", json(gpu.rank)},
          {"is_surely_ours", json(gpu.is_surely_ours)},
          {"source", json(gpu.source)},
          {"span_ms", json(gpu.span_ms)},
          {"kernels", json(gpu.kernels)},
          {"kernel_ms", json(gpu.kernel_ms)},
          {"busy_share", json(gpu.busy_share)},
          {"compute_share", json(gpu.compute_share)},
          {"communication_share", json(gpu.communication_share)},
          {"idle_share", json(gpu.idle_share)},
          {"overlap_share", json(gpu.overlap_share)},
          {"overlap_pct", json(gpu.overlap_pct)},
          {"idle_for", idle_for},
          {"peak_vram_mib", json(gpu.peak_vram_mib)},
          {"total_vram_mib", json(gpu.total_vram_mib)},
          {"vram_scope", json(gpu.vram_scope)},
          {"utilization_pct", json(gpu.utilization_pct)},
          {"power_w", json(gpu.power_w)},
          {"power_limit_w", json(gpu.power_limit_w)},
          {"clock_mhz", json(gpu.clock_mhz)},
          {"max_clock_mhz", json(gpu.max_clock_mhz)},
          {"highest_temperature_c", json(gpu.highest_temperature_c)},
          {"throttled", throttled}};
}

Json json(const WorkReport& work) {
  constexpr std::array kKinds{"kernel", "upload", "download", "copy", "fill", "communication"};
  const auto kind = static_cast<std::size_t>(work.work);
  return {{"name", json(work.name)},   {"kind", kind < kKinds.size() ? Json(kKinds[kind]) : Json()},
          {"count", json(work.count)}, {"total_ms", json(work.total_ms)},
          {"share", json(work.share)}, {"bytes", work.bytes > 0 ? json(work.bytes) : Json()},
          {"call", known(work.call)},  {"inside", known(work.inside)}};
}

Json json(const Prediction& prediction) {
  const auto of_gain = [&](auto member) { return prediction.gain ? json((*prediction.gain).*member) : Json(); };
  return {{"change", json(join(prediction.changes, " "))},
          {"changes", json(prediction.changes)},
          {"wording", json(prediction.wording)},
          {"is_setting", json(prediction.is_setting)},
          {"speedup", of_gain(&Gain::speedup)},
          {"low", of_gain(&Gain::low)},
          {"high", of_gain(&Gain::high)},
          {"per_s", of_gain(&Gain::per_s)},
          {"saves_s", of_gain(&Gain::saves_s)},
          {"saves_usd", of_gain(&Gain::saves_usd)},
          {"next_bottleneck", of_gain(&Gain::next_bottleneck)},
          {"bound", of_gain(&Gain::bound)},
          {"reason", known(prediction.reason)}};
}

Json json(const ReplayCheck& check) {
  return {{"reason", known(check.reason)},
          {"error_pct", json(check.error_pct)},
          {"windows", json(check.windows)},
          {"replayed_s", json(check.replayed_s)}};
}

Json json(const PhaseVerdict& phase) {
  return {{"from_s", json(phase.from_s)},  {"to_s", json(phase.to_s)},       {"cause", json(phase.cause)},
          {"target", json(phase.target)},  {"summary", json(phase.summary)}, {"change", json(phase.change)},
          {"speedup", json(phase.speedup)}};
}

Json json(const ListedProcess& process) {
  return {{"pid", json(process.pid)},         {"name", json(process.name)},       {"user", json(process.user)},
          {"command", json(process.command)}, {"rss_mib", json(process.rss_mib)}, {"vram_mib", json(process.vram_mib)},
          {"gpus", json(process.gpus)}};
}

template <class T>
Json unless_empty(const std::vector<T>& values) {
  return values.empty() ? Json() : json(values);
}

template <class T>
Json json(const std::optional<T>& value) {
  return value ? json(*value) : Json();
}

template <class T>
Json json(const std::vector<T>& values) {
  Json list = Json::array();
  for (const T& value : values) list.push_back(json(value));
  return list;
}

std::string dump(const Json& document) { return document.dump(2, ' ', true, Json::error_handler_t::replace) + '\n'; }

}  // namespace

std::string render_json(const Report& report) {
  return dump({{"schema", 1},
               {"run", json(report.run)},
               {"throughput", json(report.throughput)},
               {"verdict", json(report.verdict)},
               {"findings", json(report.findings)},
               {"fixes", json(report.fixes)},
               {"no_gain", json(report.no_gain)},
               {"replay", json(report.replay)},
               {"phases", unless_empty(report.phases)},
               {"stages", json(report.stages)},
               {"channels", json(report.channels)},
               {"ranges", json(report.ranges)},
               {"training", json(report.training)},
               {"metrics", metrics(report.metrics)},
               {"memory", json(report.memory)},
               {"resources", json(report.resources)},
               {"gpus", unless_empty(report.gpus)},
               {"kernels", unless_empty(report.kernels)},
               {"models", models_json(report.models)},
               {"bench", bench_json(report)},
               {"server", json(report.server)},
               {"cost", json(report.cost)},
               {"quality", json(report.quality)},
               {"messages", json(report.messages)},
               {"last_events", json(report.last_events)},
               {"stacks", json(report.stacks)}});
}

std::string render_json(const Comparison& comparison) {
  return dump({{"schema", 1},
               {"unit", comparison.unit},
               {"before", json(comparison.before)},
               {"after", json(comparison.after)},
               {"speedup", json(comparison.speedup)},
               {"low", json(comparison.low)},
               {"high", json(comparison.high)},
               {"beyond_noise", comparison.low ? Json(comparison.is_beyond_noise()) : Json()},
               {"differences", json(comparison.differences)},
               {"phases", json(comparison.phases)},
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
    entry["verdict"] = json(report.verdict);
    entry["cost"] = json(report.cost);
    list.push_back(std::move(entry));
  }
  return dump(list);
}

}  // namespace stallwatch
