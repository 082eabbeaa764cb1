#include "replay/extract/extract.hpp"

#include <cmath>
#include <ranges>
#include <utility>

#include "events/phase.hpp"
#include "replay/extract/channels.hpp"
#include "replay/extract/costs.hpp"
#include "replay/extract/groups.hpp"
#include "replay/extract/loader_workers.hpp"
#include "replay/extract/patterns.hpp"
#include "replay/extract/tasks.hpp"
#include "replay/scheduler.hpp"

namespace stallwatch::replay {
namespace {

// Narrows the window to whole steps, or else to the time from the first item to the last.
TimeRange narrow(TimeRange window, const std::vector<Track>& tracks, const ReplayConfig& config, const Names& names) {
  std::vector<Nanos> steps;
  std::vector<Nanos> moves;
  const auto is_inside = [&](Nanos time) { return time >= window.from && time <= window.to; };
  for (const Track& track : tracks) {
    if (!config.flow.contains(names[track.stage])) continue;
    if (steps.empty() && (track.trains || !config.trains))
      std::ranges::copy_if(track.steps, std::back_inserter(steps), is_inside);
    for (const Operation& operation : track.operations) {
      if ((operation.op.is_on_channel() || operation.op.kind == OpKind::barrier || operation.ends_item) &&
          is_inside(operation.end))
        moves.push_back(operation.end);
    }
  }
  for (const auto& times : {steps, moves}) {
    if (times.size() < 3) continue;
    const auto [first, last] = std::ranges::minmax(times);
    if (2 * (last - first) >= window.length()) return {.from = first, .to = last};
  }
  return window;
}

class Extractor {
 public:
  Extractor(Detail detail, const ReplayConfig& config) : detail_(std::move(detail)), config_(config) {
    for (ThreadEvents& thread : detail_.threads)
      tracks_.push_back(read_track(std::move(thread), detail_.names, config.window));
    window_ = narrow(config.window, tracks_, config, detail_.names);
    for (Track& track : tracks_) clip(track, window_);
    for (const StackSample& sample : detail_.stacks) pythons_.insert(sample.thread.pid);
    reassign_helper_transfers(tracks_);
    if (config.trains) isolate_worker_starts(tracks_, detail_.names, window_);
    groups_ = group_tracks(tracks_, config.trains);
    for (const Track& track : tracks_) {
      if (track.is_helper) helpers_.push_back(&track);
    }
    for (const Group& group : groups_) {
      for (const NameId stage : group.stages) ++pools_of_[stage];
      for (const Track* track : group.tracks) ++tracks_in_[track->id.pid];
    }
    std::map<std::int32_t, double> most;
    for (Group& group : groups_) {
      group.claim = time_in_native_code(group);
      group.help = help_in_totals(group);
      most[group.tracks.front()->id.pid] = std::max(most[group.tracks.front()->id.pid], group.claim);
    }
    for (Group& group : groups_) {
      const std::int32_t pid = group.tracks.front()->id.pid;
      group.claim = group.claim >= 0.75 * most[pid] ? group.claim : 0;
      auto& [help, claims] = help_and_claims_[pid];
      help.cpu_s += group.help.cpu_s;
      help.run_queue_s += group.help.run_queue_s;
      claims += group.claim;
    }
  }

  std::optional<Workload> run() {
    std::vector<Track*> all;
    std::vector<Track*> flowing;
    for (Group& group : groups_) {
      group.is_in_flow = std::ranges::any_of(
                             group.stages, [&](NameId stage) { return config_.flow.contains(detail_.names[stage]); }) ||
                         has(*group.tracks.front(), OpKind::barrier);
      group.pool_spin = split_costs(group.tracks, help_for(group), gil_of(group));
      std::ranges::copy(group.tracks, std::back_inserter(all));
      if (group.is_in_flow) std::ranges::copy(group.tracks, std::back_inserter(flowing));
    }
    if (config_.trains) time_worker_starts(tracks_, detail_.names);
    match_barriers(all);
    keep_contended_locks(all, window_);
    Workload workload{.begin_s = seconds(window_.from),
                      .length_s = seconds(window_.length()),
                      .tensors_per_batch = config_.tensors_per_batch};
    number_channels(flowing, config_, workload);
    for (Track* track : flowing) {
      find_pace(*track, window_);
      workload.queued_s += track->run_queue_s;
    }
    add_devices(flowing);
    for (const Group& group : groups_) add_pool(workload, group);
    const auto pacer = std::ranges::find_if(
        workload.worker_pools, [&](const WorkerPool& worker_pool) { return worker_pool.serves(config_.pacer); });
    if (pacer == workload.worker_pools.end() || pacer->needed == 0) return std::nullopt;
    workload.pacer = static_cast<std::size_t>(pacer - workload.worker_pools.begin());
    exclude_backlog(workload);
    describe_machine(workload);
    for (WorkerPool& worker_pool : workload.worker_pools) find_library_threads(worker_pool, workload);
    if (config_.trains)
      workload.names.emplace(name_of(Phase::worker_start), detail_.names.intern(name_of(Phase::worker_start)));
    fit_scheduler(workload);
    return workload;
  }

 private:
  [[nodiscard]] double scaled(Nanos total) const {
    return seconds(total) * seconds(window_.length()) / seconds(std::max<Nanos>(config_.totals.covered_ns, 1));
  }

  [[nodiscard]] const StageTotals* totals_of(NameId stage) const {
    return find_stage(config_.totals, detail_.names[stage]);
  }

  [[nodiscard]] Gil gil_of(const Group& group) const {
    if (!pythons_.contains(group.tracks.front()->id.pid)) return Gil::none;
    const auto is_alone = [&](const Track* track) { return tracks_in_.at(track->id.pid) == 1; };
    return std::ranges::all_of(group.tracks, is_alone) ? Gil::own : Gil::shared;
  }

  [[nodiscard]] HelperTime help_in_totals(const Group& group) const {
    HelperTime help;
    for (const NameId stage : group.stages) {
      if (const StageTotals* totals = totals_of(stage)) {
        help.cpu_s += scaled(totals->helper_cpu_ns) / pools_of_.at(stage);
        help.run_queue_s += scaled(totals->helper_run_queue_ns) / pools_of_.at(stage);
      }
    }
    return help;
  }

  // The totals share nameless helpers out by samples, so every stage gets some. A pool mostly has one owner.
  [[nodiscard]] HelperTime help_for(const Group& group) const {
    const std::int32_t pid = group.tracks.front()->id.pid;
    double nameless_s = 0;
    std::vector<double> helpers;
    for (const Track* track : helpers_) {
      if (track->id.pid == pid) nameless_s += (track->stage == kNoName ? 1 : -2) * track->cpu_s;
      if (track->id.pid == pid || group.stages.contains(track->stage)) helpers.push_back(track->cpu_s);
    }
    HelperTime help = group.help;
    if (const auto& [all, claims] = help_and_claims_.at(pid); nameless_s > 0 && claims > 0)
      help = {.cpu_s = all.cpu_s * group.claim / claims, .run_queue_s = all.run_queue_s * group.claim / claims};
    const double busiest = helpers.empty() ? 0 : std::ranges::max(helpers);
    const auto threads = std::ranges::count_if(helpers, [&](double cpu_s) { return 4 * cpu_s > busiest; });
    help.threads = std::max(static_cast<double>(threads) / count_replicas(group), 1.0);
    return help;
  }

  // Each process has a device, which its threads share as they wait for it.
  void add_devices(const std::vector<Track*>& flowing) const {
    const bool any_waits = std::ranges::any_of(flowing, [](const Track* track) { return has(*track, OpKind::sync); });
    const auto is_a_host = [&](const Track* track) {
      return config_.trains ? track->trains
             : any_waits    ? has(*track, OpKind::sync)
                            : detail_.names[track->stage] == config_.pacer;
    };
    if (!any_waits && config_.device_busy <= 0) return;
    std::map<std::int32_t, std::vector<Track*>> hosts;
    for (Track* track : flowing | std::views::filter(is_a_host)) hosts[track->id.pid].push_back(track);
    for (const auto& sharers : hosts | std::views::values) {
      for (Track* track : sharers)
        add_launches(*track, config_.device_busy * seconds(window_.length()) / static_cast<double>(sharers.size()));
    }
  }

  void add_pool(Workload& workload, const Group& group) {
    const ThreadId first = group.tracks.front()->id;
    WorkerPool worker_pool{.replicas = count_replicas(group),
                           .process = first.pid,
                           .has_gil = pythons_.contains(first.pid),
                           .has_own_processes = first.tid == first.pid || first.pid != group.tracks.back()->id.pid,
                           .pool_spin = group.pool_spin,
                           .functions = share_among_functions(group.tracks, detail_)};
    std::vector<std::pair<Nanos, Task>> tasks;
    for (Track* track : group.tracks) {
      if (!group.is_in_flow) turn_waits_into_sleeps(*track);
      cut_tasks(worker_pool, tasks, *track, window_);
      worker_pool.unexplained_s += track->unexplained_s;
      worker_pool.sizes_batches = worker_pool.sizes_batches || (track->drains_input && group.is_in_flow);
      worker_pool.samples += static_cast<double>(track->samples_by_time.size());
      if (group.is_in_flow) worker_pool.idle_width += track->idle_width / static_cast<double>(group.tracks.size());
    }
    std::ranges::stable_sort(tasks, {}, &std::pair<Nanos, Task>::first);
    std::ranges::move(tasks | std::views::values, std::back_inserter(worker_pool.tasks));
    worker_pool.needed = group.is_in_flow ? worker_pool.tasks.size() : 0;
    std::set<NameId> names = group.stages;
    for_each_op(worker_pool, [&](const Op& op) { names.insert(op.part); });
    std::ranges::copy(worker_pool.functions | std::views::keys, std::inserter(names, names.end()));
    names.erase(kNoName);
    for (const NameId name : names) workload.names.emplace(detail_.names[name], name);
    for (const NameId stage : group.stages) {
      worker_pool.stages.push_back(detail_.names[stage]);
      // A replica that had nothing to do left no events.
      const StageTotals* totals = totals_of(stage);
      if (totals != nullptr && pools_of_.at(stage) == 1 && worker_pool.has_items && !config_.trains)
        worker_pool.replicas =
            std::max(worker_pool.replicas,
                     static_cast<int>(
                         std::min(totals->replicas, totals->alive_ns / std::max<Nanos>(config_.totals.covered_ns, 1))));
    }
    if (!worker_pool.stages.empty()) workload.worker_pools.push_back(std::move(worker_pool));
  }

  void find_library_threads(WorkerPool& worker_pool, const Workload& workload) const {
    if (config_.trains) {
      worker_pool.library_threads =
          worker_pool.serves(kTrainer) ? static_cast<int>(config_.trainer_threads.value_or(0)) : 0;
    } else if (worker_pool.replicas == 1 && worker_pool.has([](const Op& op) { return op.uses_a_pool(); })) {
      worker_pool.library_threads = 1 + static_cast<int>(std::lround(worker_pool.pool_spin.threads));
    }
    // Libraries take a thread for each core, or for each pair of hyperthreads.
    const int threads = worker_pool.library_threads;
    worker_pool.library_follows_cores =
        !config_.has_fixed_threads && (threads == workload.cores || (threads > 1 && 2 * threads == workload.cores));
  }

  void describe_machine(Workload& workload) const {
    const JobTotals& job = config_.totals.job;
    workload.cores = static_cast<double>(std::max<std::int64_t>(job.cores.value_or(1), 1));
    workload.quota = static_cast<double>(job.quota_millicores.value_or(0)) / 1000;
    // Forked processes share their pages, and each counts them as its own.
    std::int64_t processes = 0;
    for (const WorkerPool& pool : workload.worker_pools) processes += pool.has_own_processes ? pool.replicas : 0;
    workload.process_gib = static_cast<double>(job.peak_rss_bytes.value_or(0)) / (1 << 30) /
                           static_cast<double>(std::max<std::int64_t>(processes, 1));
    if (!job.idle_core_ns) return;
    double used = 0;
    Nanos own_ns = 1;
    Nanos queued_ns = 0;
    for (const StageTotals& stage : config_.totals.stages) {
      used += scaled(stage.cpu_ns + stage.helper_cpu_ns) / workload.length_s;
      own_ns += stage.cpu_ns;
      queued_ns += stage.run_queue_ns;
    }
    const double others = std::max(workload.cores - used - (scaled(*job.idle_core_ns) / workload.length_s), 0.0);
    // Most of what other programs took from idle cores would give way to the job, and so would a hypervisor's cost of
    // waking those cores.
    workload.others_cores = others * std::pow(std::min(used / std::max(workload.cores - others, 0.01), 1.0), 2);
    // With more of them even a lone thread would have queued for longer than the job did: they have a lower priority.
    const double slowdown = 1 + (static_cast<double>(queued_ns) / static_cast<double>(own_ns));
    workload.others_cores = std::min(workload.others_cores, (workload.cores * slowdown) - 1);
  }

  Detail detail_;
  const ReplayConfig& config_;
  TimeRange window_;
  std::vector<Track> tracks_;
  std::vector<Group> groups_;
  std::vector<const Track*> helpers_;
  std::map<NameId, int> pools_of_;  // This counts the pools that serve each stage.
  std::map<std::int32_t, std::pair<HelperTime, double>>
      help_and_claims_;                    // These are summed over each process's groups.
  std::map<std::int32_t, int> tracks_in_;  // This counts the replayed threads of each process.
  std::set<std::int32_t> pythons_;
};

}  // namespace

std::optional<Workload> extract(Detail detail, const ReplayConfig& config) {
  return Extractor(std::move(detail), config).run();
}

}  // namespace stallwatch::replay
