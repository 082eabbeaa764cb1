#include "analysis/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <set>

#include "analysis/units.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "events/phase.hpp"

namespace stallwatch {
namespace {

// Two runs of one job differ by more than either shows within itself.
constexpr double kDriftBetweenRuns = 0.03;

const Throughput& rate_of(const Report& report) {
  if (report.throughput && report.throughput->per_s > 0) return *report.throughput;
  throw bad_input(report.run.name + " has no steady rate of steps or items, so its speed cannot be compared");
}

void add_differences(Comparison& comparison, const char* kind, const NamedValues& before, const NamedValues& after) {
  std::set<std::string> names;
  for (const NamedValues* facts : {&before, &after}) {
    for (const auto& [name, value] : *facts) names.insert(name);
  }
  for (const std::string& name : names) {
    Difference difference{
        .kind = kind, .name = name, .before = find_value(before, name), .after = find_value(after, name)};
    if (difference.before != difference.after) comparison.differences.push_back(std::move(difference));
  }
}

NamedValues commit_of(const Report& report) {
  return report.run.git_commit ? NamedValues{{"git_commit", *report.run.git_commit}} : NamedValues{};
}

NamedValues machine_of(const Report& report) {
  NamedValues facts{{"hosts", join(report.run.hosts, ", ")}};
  if (report.resources.cores) facts.emplace_back("cores", std::to_string(*report.resources.cores));
  return facts;
}

void add_phases(Comparison& comparison, const Training& before, const Training& after) {
  if (before.by_rank.empty() || after.by_rank.empty()) return;
  for (std::size_t phase = index_of(Phase::input); phase < kReportedPhases; ++phase) {
    const Figure from = before.by_rank[before.lead].step_ms[phase];
    const Figure to = after.by_rank[after.lead].step_ms[phase];
    if (from && to && *from + *to > 0)
      comparison.phases.push_back({.phase = kPhaseNames[phase], .before_ms = *from, .after_ms = *to});
  }
}

Figure own_ms_per_item(const StageReport& stage) {
  if (!stage.busy_ms_per_item || stage.time.busy() <= 0) return std::nullopt;
  return *stage.busy_ms_per_item * (stage.time.computing + stage.time.outside) / stage.time.busy();
}

void add_if_changed(std::vector<std::string>& changes, const std::string& key, const auto& before, const auto& after) {
  if (before && after && before != after) changes.push_back(std::format("{}={}", key, *after));
}

}  // namespace

std::vector<std::string> infer_changes(const Report& before, const Report& after) {
  constexpr double kClearlyOther = 1.25;
  std::vector<std::string> settings;
  std::vector<std::string> speeds;
  add_if_changed(settings, "cores", before.resources.cores, after.resources.cores);
  if (before.resources.quota_cores && !after.resources.quota_cores) settings.emplace_back("without=cpu_quota");
  if (find_value(before.run.settings, "persistent_workers") == "false" &&
      find_value(after.run.settings, "persistent_workers") == "true")
    settings.emplace_back("without=worker_restart");
  for (const StageReport& stage : before.stages) {
    const auto later = std::ranges::find(after.stages, stage.name, &StageReport::name);
    if (later == after.stages.end()) continue;
    if (stage.name == kLoader) {
      add_if_changed(settings, "loader.replicas", find_value(before.run.settings, "workers"),
                     find_value(after.run.settings, "workers"));
    } else if (stage.carries_items && stage.name != kTrainer) {
      add_if_changed(settings, stage.name + ".replicas", std::optional(stage.replicas), std::optional(later->replicas));
    }
    const double speed = ratio(own_ms_per_item(stage).value_or(0), own_ms_per_item(*later).value_or(0));
    if (speed >= 0.01 && speed <= 1000 && std::max(speed, 1 / speed) >= kClearlyOther &&
        std::max(stage.time.busy(), later->time.busy()) >= 0.3)
      speeds.push_back(std::format("{}.speed={:.2f}", stage.name, speed));
  }
  const bool has_other_workers =
      find_value(before.run.settings, "workers") != find_value(after.run.settings, "workers");
  for (const ChannelReport& channel : before.channels) {
    const auto later = std::ranges::find(after.channels, channel.name, &ChannelReport::name);
    if (later != after.channels.end() && !has_other_workers)
      add_if_changed(settings, channel.name + ".capacity", std::optional(channel.capacity.value_or(INT32_MAX)),
                     std::optional(later->capacity.value_or(INT32_MAX)));
  }
  // Work that has moved to a new stage is no faster.
  return settings.empty() && before.stages.size() == after.stages.size() ? speeds : settings;
}

Comparison compare_runs(const Report& before, const Report& after) {
  const Throughput& from = rate_of(before);
  const Throughput& to = rate_of(after);
  if (from.unit != to.unit) {
    throw bad_input(before.run.name + " counts " + from.unit + "s and " + after.run.name + " counts " + to.unit +
                    "s, so their speeds cannot be compared");
  }
  // A step's size may be what has changed.
  const bool by_samples = from.samples_per_s && to.samples_per_s;
  const auto describe = [&](const Report& report, const Throughput& rate) {
    const Waiting requests = report.server ? report.server->requests.value_or(Waiting{}) : Waiting{};
    return ComparedRun{.name = report.run.name,
                       .per_s = (by_samples ? rate.samples_per_s : rate.per_s).value_or(0),
                       .verdict = report.verdict,
                       .wall_s = report.run.is_timed ? Figure(report.run.wall_s) : std::nullopt,
                       .waiting_p50_ms = requests.waiting_p50_ms,
                       .service_p50_ms = requests.service_p50_ms};
  };
  Comparison comparison{
      .unit = by_samples ? "sample" : from.unit, .before = describe(before, from), .after = describe(after, to)};
  comparison.speedup = comparison.after.per_s / comparison.before.per_s;
  if (from.relative_error && to.relative_error) {
    const double margin = std::exp(std::hypot(*from.relative_error, *to.relative_error, kDriftBetweenRuns));
    comparison.low = comparison.speedup / margin;
    comparison.high = comparison.speedup * margin;
  }
  add_differences(comparison, "setting", before.run.settings, after.run.settings);
  add_differences(comparison, "version", before.run.versions, after.run.versions);
  add_differences(comparison, "commit", commit_of(before), commit_of(after));
  add_differences(comparison, "command", {{"command", join(before.run.command, " ")}},
                  {{"command", join(after.run.command, " ")}});
  add_differences(comparison, "machine", machine_of(before), machine_of(after));
  if (before.training && after.training) add_phases(comparison, *before.training, *after.training);
  return comparison;
}

}  // namespace stallwatch
