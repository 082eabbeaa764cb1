#include "analysis/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <set>

#include "analysis/comparison/noise.hpp"
#include "analysis/comparison/unit.hpp"
#include "analysis/units.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "events/phase.hpp"

namespace stallwatch {
namespace {

void add_differences(Comparison& comparison, const char* kind, const NamedValues& before, const NamedValues& after) {
  std::set<std::string> names;
  for (const NamedValues* facts : {&before, &after}) {
    for (const auto& [name, value] : *facts) names.insert(name);
  }
  for (const std::string& name : names) {
    // The first says where a setting is made, which any edit moves. The second is a measurement.
    if (name.ends_with("_line") || name == "product_ms") continue;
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

template <class Share>
std::vector<ProfileChange> compare_shares(const std::vector<Share>& before, const std::vector<Share>& after) {
  std::map<std::string, ProfileChange> by_name;
  for (const StepShare& each : before) by_name[each.name].before_ms += each.total_ms;
  for (const StepShare& each : after) by_name[each.name].after_ms += each.total_ms;
  std::vector<ProfileChange> changes;
  changes.reserve(by_name.size());
  for (const auto& [name, change] : by_name) changes.push_back({name, change.before_ms, change.after_ms});
  std::ranges::stable_sort(changes, std::greater{},
                           [](const ProfileChange& each) { return std::abs(each.after_ms - each.before_ms); });
  return changes;
}

void add_if_changed(std::vector<std::string>& changes, const std::string& key, const auto& before, const auto& after) {
  if (before && after && before != after) changes.push_back(std::format("{}={}", key, *after));
}

Waiting requests_of(const Report& report) {
  return report.server ? report.server->requests.value_or(Waiting{}) : Waiting{};
}

ComparedRun describe_compared(ReportedRun recorded) {
  const Report& report = recorded.report;
  return {.summary = report.run,
          .verdict = report.verdict,
          .completion = completion_of(recorded),
          .throughput = report.throughput,
          .waiting_p50_ms = requests_of(report).waiting_p50_ms,
          .service_p50_ms = requests_of(report).service_p50_ms};
}

struct NoisyTime {
  double time_s = 0;
  double noise = 0;
};

SpeedRatio ratio_of_times(NoisyTime before, NoisyTime after) {
  return with_interval(before.time_s / after.time_s, before.noise, after.noise);
}

NoisyTime time_per_unit(ReportedRun recorded, CountedWork work) {
  const double noise = noise_between_runs(work.steady_s(), measure_variation(recorded));
  // Steps are timed one by one. Items are counted in a stretch whose ends may each cut one.
  return {.time_s = 1 / work.per_s, .noise = recorded.report.training ? noise : std::hypot(noise, 0.5 / work.amount)};
}

// The wall time that the run would have had if it had done only `amount` of its work.
NoisyTime wall_time_for(double amount, ReportedRun recorded, CountedWork work) {
  const auto& profile = recorded.report.profile;
  const double wall_s = recorded.report.run.wall_s - (profile ? profile->cost_s : 0);
  const double steady_s = std::min(work.steady_s(), wall_s) * amount / work.amount;
  const double overhead_s = std::max(wall_s - work.steady_s(), 0.0);
  const double noise_s =
      (steady_s * time_per_unit(recorded, work).noise) + (overhead_s * noise_of_overhead(overhead_s));
  return {.time_s = steady_s + overhead_s, .noise = noise_s / (steady_s + overhead_s)};
}

void compare_rates(Comparison& comparison, const CommonUnit& unit, ReportedRun before, ReportedRun after) {
  comparison.unit = unit.name;
  comparison.before.per_s = unit.before.per_s;
  comparison.after.per_s = unit.after.per_s;
  comparison.speedup = ratio_of_times(time_per_unit(before, unit.before), time_per_unit(after, unit.after));
  // A server's wall time is mostly its wait for clients, and other sources do not see the job start.
  const auto has_own_wall_time = [](const Report& report) {
    return report.run.source == Source::run && report.run.wall_s > 0 &&
           (report.training || requests_of(report).count == 0);
  };
  if (!has_own_wall_time(before.report) || !has_own_wall_time(after.report)) return;
  const double amount = std::min(unit.before.amount, unit.after.amount);
  comparison.whole_run =
      ratio_of_times(wall_time_for(amount, before, unit.before), wall_time_for(amount, after, unit.after));
}

NoisyTime wall_time_of(const RunSummary& run) {
  if (!run.is_timed || run.wall_s <= 0) {
    throw bad_input(
        std::format("cannot compare: the runs have no rate in common, and {} has no wall time either", run.name));
  }
  return {.time_s = run.wall_s, .noise = noise_of_overhead(run.wall_s)};
}

void compare_wall_times(Comparison& comparison, Fallback fallback) {
  const NoisyTime before = wall_time_of(comparison.before.summary);
  const NoisyTime after = wall_time_of(comparison.after.summary);
  comparison.unit = "run";
  comparison.fallback = fallback;
  comparison.before.per_s = 1 / before.time_s;
  comparison.after.per_s = 1 / after.time_s;
  comparison.speedup = ratio_of_times(before, after);
}

// Empty for a job that is no server.
std::optional<NoisyTime> service_time_of(const Report& report) {
  const Waiting requests = requests_of(report);
  if (report.training || !(requests.service_p50_ms > 0)) return std::nullopt;
  const double time_s = *requests.service_p50_ms / 1000;
  return NoisyTime{.time_s = time_s,
                   .noise = noise_between_runs(time_s * static_cast<double>(requests.count), std::nullopt)};
}

}  // namespace

std::vector<std::string> infer_changes(const Report& before, const Report& after) {
  std::vector<std::string> changes;
  const auto setting = [](const Report& report, const char* name) { return find_value(report.run.settings, name); };
  add_if_changed(changes, "cores", before.resources.cores, after.resources.cores);
  // With other cores, torch changes its threads by itself, and the prediction for the cores allows for that.
  if (changes.empty()) add_if_changed(changes, "threads", setting(before, "threads"), setting(after, "threads"));
  if (before.resources.quota_cores && !after.resources.quota_cores) changes.emplace_back("without=cpu_quota");
  if (setting(before, "persistent_workers") == "false" && setting(after, "persistent_workers") == "true")
    changes.emplace_back("without=worker_restart");
  for (const StageReport& stage : before.stages) {
    const auto later = std::ranges::find(after.stages, stage.name, &StageReport::name);
    if (later == after.stages.end()) continue;
    if (stage.name == kLoader) {
      add_if_changed(changes, "loader.replicas", setting(before, "workers"), setting(after, "workers"));
    } else if (stage.carries_items && stage.name != kTrainer) {
      add_if_changed(changes, stage.name + ".replicas", std::optional(stage.replicas), std::optional(later->replicas));
    }
  }
  // A loader's queue grows with its workers.
  if (setting(before, "workers") != setting(after, "workers")) return changes;
  for (const ChannelReport& channel : before.channels) {
    const auto later = std::ranges::find(after.channels, channel.name, &ChannelReport::name);
    if (later != after.channels.end())
      add_if_changed(changes, channel.name + ".capacity", std::optional(channel.capacity.value_or(INT32_MAX)),
                     std::optional(later->capacity.value_or(INT32_MAX)));
  }
  return changes;
}

Comparison compare_runs(ReportedRun before, ReportedRun after) {
  Comparison comparison{.before = describe_compared(before), .after = describe_compared(after)};
  if (const auto unit = choose_unit(before, after)) {
    compare_rates(comparison, *unit, before, after);
  } else {
    compare_wall_times(comparison, unit.error());
  }
  const Report& from = before.report;
  const Report& to = after.report;
  if (const auto first = service_time_of(from), second = service_time_of(to); first && second)
    comparison.service = ratio_of_times(*first, *second);
  add_differences(comparison, "setting", from.run.settings, to.run.settings);
  add_differences(comparison, "version", from.run.versions, to.run.versions);
  add_differences(comparison, "commit", commit_of(from), commit_of(to));
  add_differences(comparison, "command", {{"command", join(from.run.command, " ")}},
                  {{"command", join(to.run.command, " ")}});
  add_differences(comparison, "machine", machine_of(from), machine_of(to));
  if (from.training && to.training) add_phases(comparison, *from.training, *to.training);
  if (from.profile && to.profile && from.profile->is_of_gpu == to.profile->is_of_gpu) {
    // A compiled model shows no modules, so each of the other run's would seem to have gone.
    if ((from.profile->modules.size() > 2) == (to.profile->modules.size() > 2))
      comparison.modules = compare_shares(from.profile->modules, to.profile->modules);
    comparison.operators = compare_shares(from.profile->operators, to.profile->operators);
  }
  return comparison;
}

}  // namespace stallwatch
