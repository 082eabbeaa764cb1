// The run, its machine, its cost and its record.
#include <chrono>
#include <format>

#include "analysis/units.hpp"
#include "base/text.hpp"
#include "view/explanation.hpp"
#include "view/json/parts.hpp"
#include "view/run_summary.hpp"

namespace stallwatch {
namespace {

Json settings(const NamedValues& facts) {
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

}  // namespace

Json json(const Machine& machine) {
  return {{"target", unless_empty(machine.target)},
          {"kind", unless_empty(machine.kind)},
          {"state", machine.state},
          {"id", unless_empty(machine.id)},
          {"description", unless_empty(machine.description)},
          {"detail", unless_empty(machine.detail)},
          {"trouble", unless_empty(machine.trouble.empty() ? machine.fetch_error : machine.trouble)},
          {"usd_per_hour", json(machine.usd_per_hour)},
          {"uptime_s", json(machine.uptime_s)},
          {"spent_usd", json(machine.spent_usd())},
          {"stopped_usd_per_month", json(machine.stopped_usd_per_month)},
          {"deadline", moment(machine.deadline)},
          {"ended_at", moment(machine.is_end_known ? machine.ended_at : std::nullopt)},
          {"results_folder", unless_empty(machine.results_folder)},
          {"has_results", machine.has_results}};
}

Json json(const RequestedSetting& setting) {
  return {{"setting", setting.name},
          {"value", setting.value},
          {"took_effect", setting.took_effect},
          {"reason", json(setting.reason)}};
}

Json json(const RunSummary& run) {
  Json versions = Json::object();
  for (const auto& [name, version] : run.versions) versions.emplace(name, version);

  return {{"name", json(run.name)},
          {"state", json(run.state)},
          {"outcome", json(name_outcome(run))},
          {"command", json(run.command)},
          {"exit_code", json(run.exit_code)},
          {"signal", json(run.signal)},
          {"wall_s", run.is_timed ? json(run.wall_s) : Json()},
          {"hosts", json(run.hosts)},
          {"started_at", moment(run.started_at_unix_ns.transform([](std::int64_t ns) { return ns / kSecond; }))},
          {"git_commit", json(run.git_commit)},
          {"versions", versions},
          {"settings", settings(run.settings)},
          {"applied", json(run.requested)},
          {"machine", run.machine ? json(*run.machine) : Json()}};
}

Json json(const Frame& frame) { return {{"file", frame.file}, {"line", frame.line}, {"function", frame.function}}; }

Json json(const StackSample& thread) {
  return {{"stage", thread.stage},
          {"rank", thread.rank != kNoRank ? Json(thread.rank) : Json()},
          {"pid", thread.thread.pid},
          {"tid", thread.thread.tid},
          {"frames", json(thread.stack)}};
}

Json json(const Cost& cost) {
  return {{"usd_per_hour", json(cost.usd_per_hour)},
          {"spent_usd", json(cost.spent_usd)},
          {"wasted_usd", json(cost.wasted_usd)},
          {"projected_usd", json(cost.projected_usd)},
          {"usd_per_million_tokens", json(cost.usd_per_million_tokens)}};
}

Json quality_json(const Report& report) {
  const Quality& quality = report.quality;
  Json not_checked = Json::array();
  for (const auto& [name, what, how, needs_a_second_run] : describe_unchecked(report))
    not_checked.push_back({{"name", name},
                           {"what", what},
                           {"how", needs_a_second_run ? how + ", then " + describe_second_run(report) : how}});
  return {{"events", json(quality.events)},
          {"dropped_events", json(quality.dropped_events)},
          {"unpaired_ranges", json(quality.unpaired_ranges)},
          {"damaged_blocks", json(quality.damaged_blocks)},
          {"overhead_pct", json(quality.overhead_pct)},
          {"recorder_cpu_s", json(quality.recorder_cpu_s)},
          {"hooks", json(quality.hooks)},
          {"unseen", json(describe_unseen(report))},
          {"not_checked", not_checked}};
}

Json json(const Message& message) {
  return {{"time_s", json(message.time_s)}, {"level", json(message.level)}, {"text", json(message.text)}};
}

Json last_events_json(const Report& report) {
  Json list = Json::array();
  for (const LastEvent& event : report.last_events)
    list.push_back(
        {{"time_s", seconds(event.time_ns)}, {"stage", event.stage}, {"text", describe_event(event, report.channels)}});
  return list;
}

Json metrics_json(const std::vector<MetricTotals>& all) {
  Json::object_t by_name;
  for (const MetricTotals& metric : all) {
    const bool has_finite = metric.count > metric.nonfinite;
    // Not by its key, which would search all the others.
    by_name.emplace_back(metric.name, Json{{"count", json(metric.count)},
                                           {"first", json(metric.first)},
                                           {"last", json(metric.last)},
                                           {"min", has_finite ? json(metric.min) : Json()},
                                           {"max", has_finite ? json(metric.max) : Json()},
                                           {"last_step", json(metric.last_step)},
                                           {"nonfinite", json(metric.nonfinite)}});
  }
  return by_name;
}

}  // namespace stallwatch
