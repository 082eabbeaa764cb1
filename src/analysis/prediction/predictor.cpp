#include "analysis/prediction/predictor.hpp"

#include <cmath>
#include <ranges>
#include <utility>

#include "analysis/facts/loop.hpp"
#include "analysis/facts/steady.hpp"
#include "analysis/prediction/replay_config.hpp"
#include "analysis/prediction/windows.hpp"
#include "analysis/units.hpp"
#include "replay/apply.hpp"
#include "replay/device/changes.hpp"

namespace stallwatch {
namespace {

using replay::ChangeKind;
using replay::Resource;

constexpr double kWorstMiss = 0.05;
constexpr double kMostUnexplained = 0.1;
constexpr std::size_t kFewestItems = 6;
// Time that a change adds or removes by a rule of thumb may be off by this share.
constexpr double kErrorOfEstimates = 0.4;
constexpr double kGainThatSurvivesSharing = 1.25;

void add_demands(replay::Demands& shares, const replay::Workload& workload, double whole_s) {
  for (const auto& [resource, seconds] : replay::measure_demands(workload)) shares[resource] += ratio(seconds, whole_s);
}

double share_of(const replay::Demands& demands, Resource resource) {
  const auto found = demands.find({resource, ""});
  return found != demands.end() ? found->second : 0;
}

// Returns the standard error of the mean ratio, as a share of it. Only the steps between neighbours count: a bottleneck
// that moves is no noise.
double spread_of(const std::vector<SliceTimes>& slices) {
  double before = 0;
  double after = 0;
  for (const SliceTimes& slice : slices) {
    before += slice.before_s;
    after += slice.after_s;
  }
  std::vector<double> steps;
  for (const auto [one, next] : slices | std::views::pairwise)
    steps.push_back(std::abs(ratio(next.after_s, next.before_s) - ratio(one.after_s, one.before_s)));
  if (steps.empty()) return 0.05;
  std::ranges::sort(steps);
  return ratio(steps[steps.size() / 2], ratio(after, before) * std::sqrt(static_cast<double>(slices.size())));
}

// What the record cannot show grows with the step away from it, and with how much more or less the cores are shared.
double doubt_of(double speedup, const replay::Demands& before, const replay::Demands& after) {
  constexpr double kBetweenRuns = 0.065;
  const auto crowding = [](const replay::Demands& demands, double time) {
    return std::clamp(
        ((std::max(share_of(demands, Resource::cores), share_of(demands, Resource::gil)) / time) - 0.5) * 2, 0.0, 1.0);
  };
  return kBetweenRuns + (0.04 * std::abs(std::log(speedup))) +
         (0.06 * std::abs(crowding(after, 1 / speedup) - crowding(before, 1)));
}

// A function's share of the time is only sampled. Returns the number of samples, or 0 if no change names a function.
double count_samples(const replay::Workload& workload, const Changes& changes) {
  for (const replay::WorkerPool& worker_pool : workload.worker_pools) {
    const auto is_sampled = [&](const std::string& name) {
      const auto id = workload.names.find(name);
      return id != workload.names.end() && !worker_pool.serves(name) && worker_pool.functions.contains(id->second);
    };
    for (const replay::Change& change : changes) {
      if (change.kind != ChangeKind::replicas && (is_sampled(change.name) || is_sampled(change.other)))
        return worker_pool.samples;
    }
  }
  return 0;
}

Setup find_setup(const Facts& facts) {
  const Measurements& measured = facts.measured;
  Setup setup{.cores = facts.steady.job.cores.value_or(0), .framework = framework_of(measured.run)};
  setup.threads = current_count(measured.run, Setting::threads).value_or(0);
  setup.prefetch_factor = current_count(measured.run, Setting::prefetch_factor).value_or(0);
  for (const StageTotals& stage : facts.steady.stages)
    setup.stages[stage.name] = {.replicas = stage.replicas,
                                .kind = stage.task_items > 0 ? ReplicaKind::pool_worker : ReplicaKind::native};
  for (const ChannelReport& channel : measured.channels) setup.capacities[channel.name] = channel.capacity.value_or(0);
  if (measured.throughput) {
    setup.unit = measured.throughput->unit;
    setup.per_s = measured.throughput->per_s;
  }
  if (const auto workers = current_count(measured.run, Setting::num_workers); workers && facts.loop)
    setup.stages[kLoader].replicas = *workers;
  if (const auto workers = parse_integer(find_value(measured.run.settings, "keras_workers").value_or("")); workers > 0)
    setup.stages[kLoader].replicas = *workers;
  return setup;
}

PredictedChange with_current_value(const replay::Change& change, const Setup& setup) {
  const auto stage_named = [&](const std::string& name) {
    return setup.stages.contains(name) ? setup.stages.at(name) : Setup::Stage{.replicas = name == kLoader ? 0 : 1};
  };
  if (change.kind == ChangeKind::cores) return {change, setup.cores};
  if (change.kind == ChangeKind::threads) return {change, setup.threads};
  if (change.kind == ChangeKind::batch_size) return {change, setup.batch_size};
  if (change.kind == ChangeKind::prefetch) return {change, setup.prefetch_factor};
  if (change.kind == ChangeKind::replicas)
    return {change, stage_named(change.name).replicas, stage_named(change.name).kind};
  if (change.kind != ChangeKind::capacity || !setup.capacities.contains(change.name)) return {change};
  return {change,
          setup.capacities.at(change.name),
          {},
          change.name == "loader->trainer" ? stage_named(kLoader).replicas : 0};
}

bool computes_in_native_code(const replay::Workload& workload) {
  double cpu_s = 0;
  replay::for_each_op(workload.worker_pools[workload.pacer], [&](const replay::Op& op) { cpu_s += op.cpu_s; });
  return 2 * cpu_s > workload.length_s;
}

bool would_workers_displace_threads(const Facts& facts, const Setup& setup) {
  const StageReport* loader = facts.loop && !facts.loop->is_on_gpu() ? facts.loop->stage(kLoader) : nullptr;
  return loader != nullptr && loader->time.outside <= loader->time.computing + loader->time.core_wait &&
         setup.threads > 1 && setup.threads >= setup.cores;
}

bool adds_loader_workers(const PredictedChange& change) {
  return change.kind == ChangeKind::replicas && change.name == kLoader &&
         change.value > static_cast<double>(change.before);
}

// `demands` and `time` are shares of the unchanged time.
void set_next_bottleneck(Gain& gain, const replay::Demands& demands, double time) {
  constexpr std::array kResourceNames{"", "", "gpu", "lock", "gil", "cores", "cpu_quota"};
  // A stage that fills a resource by itself is the better name for it.
  const auto busiest = std::ranges::max_element(demands, {}, [](const auto& demand) {
    return demand.second * (demand.first.first == Resource::stage ? 1.03 : 1);
  });
  if (busiest == demands.end()) return;
  const auto& [resource, stage] = busiest->first;
  gain.next_bottleneck = stage.empty() ? kResourceNames[static_cast<std::size_t>(resource)] : stage;
  gain.next_busy_share = std::min(busiest->second / time, 1.0);
  gain.is_paced = resource == Resource::pace;
}

}  // namespace

Predictor::Predictor(const Facts& facts, const DetailSource& source)
    : setup_(find_setup(facts)), workloads_(facts.measured), savings_(facts) {
  check_.decline = find_obstacle(facts);
  if (!check_.decline) read_windows(facts, source);
  if (!check_.decline) check_windows(facts);
  is_on_gpu_ = !facts.measured.gpus.empty();
  workers_displace_threads_ = would_workers_displace_threads(facts, setup_);
  const auto& profile = facts.measured.profile;
  if (auto graph =
          profile && profile->is_of_gpu ? source.read_step_trace().and_then(replay::build_graph) : std::nullopt) {
    kernels_.emplace(facts, std::move(*graph), profile->source);
    setup_.batch_size = std::llround(kernels_->graph().batch_size.value_or(0));
  }
  learn_names(facts);
}

void Predictor::read_windows(const Facts& facts, const DetailSource& source) {
  replay::ReplayConfig config = make_replay_config(facts);
  steady_s_ = facts.stretch.length();
  const auto windows = choose_windows(facts.steady_intervals, source.covered);
  for (const TimeRange window : windows) {
    const Nanos margin = std::min(window.length() / 2, 10 * kSecond);
    config.window = window;
    config.totals = sum_of(intervals_around(facts.steady_intervals, window));
    if (auto workload = replay::extract(source.read({.from = window.from - margin, .to = window.to + margin}), config))
      windows_.push_back({.workload = std::move(*workload)});
  }
  if (windows_.empty()) check_.decline = {.why = Decline::Why::no_detail};
  if (!windows_.empty() && setup_.cores == 1 && !config.trainer_threads && !config.has_fixed_threads &&
      computes_in_native_code(windows_.front().workload))
    may_start_threads_ = config.pacer;
  if (windows.size() < 2 || !config.trains) return;
  for (const Phase phase : {Phase::evaluation, Phase::checkpoint, Phase::recompile})
    pauses_[name_of(phase)] = warm_share(facts.whole.ranks.back(), phase);
}

void Predictor::check_windows(const Facts& facts) {
  const auto windows = static_cast<double>(windows_.size());
  double error = 0;
  double unexplained = 0;
  std::size_t items = 0;
  for (auto& [workload, unchanged] : windows_) {
    const replay::WorkerPool& pacer = workload.worker_pools[workload.pacer];
    unchanged = replay::simulate(*replay::apply_changes(workload, {}));
    error += (unchanged.is_stuck ? 1 : ratio(workload.length_s, unchanged.time_s) - 1) / windows;
    unexplained += ratio(pacer.unexplained_s, pacer.replicas * workload.length_s) / windows;
    items += pacer.has_items ? pacer.tasks.size() : kFewestItems;
    check_.replayed_s += workload.length_s;
    const auto plain = replay::apply_changes(workload, without_pauses({}));
    if (!pauses_.empty()) unchanged = replay::simulate(*plain);
    add_demands(demands_, *plain, windows * unchanged.time_s);
  }
  check_.windows = std::ssize(windows_);
  check_.error_pct = 100 * error;
  const std::string pacer = make_replay_config(facts).pacer;
  if (items < kFewestItems) {
    check_.decline = {.why = Decline::Why::few_items, .subject = pacer, .amount = static_cast<double>(items)};
    return;
  }
  for (const replay::WorkerPool& worker_pool : windows_.front().workload.worker_pools) {
    const auto demand = demands_.find({Resource::stage, worker_pool.stages.front()});
    if (!worker_pool.sizes_batches || demand == demands_.end() || demand->second < 0.5) continue;
    check_.decline = {.why = Decline::Why::dynamic_batches, .subject = worker_pool.stages.front()};
    return;
  }
  // While the cores are the limit, a thread also waits for others that only lack one.
  const bool cores_limit =
      std::max(share_of(demands_, Resource::cores), share_of(demands_, Resource::cpu_quota)) > 0.95;
  if (unexplained > kMostUnexplained && !cores_limit) {
    check_.decline = {.why = Decline::Why::unexplained_waits, .subject = pacer, .amount = unexplained};
  } else if (std::abs(error) > kWorstMiss) {
    check_.decline = {.why = Decline::Why::inaccurate, .amount = error};
  }
}

void Predictor::learn_names(const Facts& facts) {
  std::set<std::string> parts;
  for (const StageReport& stage : facts.pipeline.stages) {
    vocabulary_.stages.push_back(stage.name);
    for (const Part& part : stage.parts) parts.insert(part.name);
  }
  for (const Window& window : windows_) {
    for (const std::string& name : window.workload.names | std::views::keys) {
      if (name == kLoader || name == kTrainer || !std::ranges::contains(vocabulary_.stages, name)) parts.insert(name);
    }
    for (const replay::WorkerPool& worker_pool : window.workload.worker_pools) {
      setup_.is_python = setup_.is_python || worker_pool.has_gil;
      for (const std::string& stage : worker_pool.stages) {
        ReplicaKind& kind = setup_.stages[stage].kind;
        if (kind != ReplicaKind::pool_worker && worker_pool.has_gil)
          kind = worker_pool.has_own_processes ? ReplicaKind::process : ReplicaKind::thread;
      }
    }
  }
  std::ranges::copy(pauses_ | std::views::keys, std::inserter(parts, parts.end()));
  vocabulary_.parts.assign(parts.begin(), parts.end());
  for (const ChannelReport& channel : facts.pipeline.channels) vocabulary_.channels.push_back(channel.name);
  // The table ends with the settings of pipelines, which need the name of a stage or channel.
  for (std::uint8_t row = 0; row < std::to_underlying(Setting::replicas); ++row)
    vocabulary_.settings.emplace_back(traits_of(Setting{row}).name);
  vocabulary_.has_gpu = demands_.contains({Resource::gpu, ""}) || (windows_.empty() && !facts.whole.gpus.empty());
  if (setup_.framework == Framework::keras && !std::ranges::contains(vocabulary_.stages, kLoader))
    vocabulary_.stages.emplace_back(kLoader);
  if (!kernels_) return;
  vocabulary_.has_gpu = true;
  vocabulary_.syncs = kernels_->graph().syncs;
  if (facts.loop && !std::ranges::contains(vocabulary_.stages, kLoader)) vocabulary_.stages.emplace_back(kLoader);
}

Changes Predictor::without_pauses(Changes changes) const {
  for (const std::string& pause : pauses_ | std::views::keys)
    changes.push_back({.kind = ChangeKind::without, .name = pause});
  return changes;
}

double Predictor::with_pauses(double share, const Changes& changes) const {
  double rest = 1;
  double paused = 0;
  for (auto [pause, part] : pauses_) {
    rest -= part;
    for (const replay::Change& change : changes) {
      const bool is_named = change.name == pause;
      if (change.kind == ChangeKind::without && is_named) part = 0;
      if (change.kind == ChangeKind::speed && (is_named || change.name == kTrainer)) part /= change.value;
    }
    paused += part;
  }
  return (rest * share) + paused;
}

std::expected<Predictor::Replayed, Decline> Predictor::replay_windows(const Changes& changes,
                                                                      bool fixes_threads) const {
  const auto windows = static_cast<double>(windows_.size());
  Replayed replayed;
  for (const auto& [workload, unchanged] : windows_) {
    replay::Workload start = workload;
    for (replay::WorkerPool& worker_pool : start.worker_pools) worker_pool.library_follows_cores &= !fixes_threads;
    const auto changed = replay::apply_changes(std::move(start), without_pauses(changes));
    if (!changed) return std::unexpected(Decline{.why = Decline::Why::refused, .subject = changed.error()});
    const replay::Outcome outcome = replay::simulate(*changed);
    if (outcome.is_stuck) return std::unexpected(Decline{.why = Decline::Why::deadlock});
    replayed.samples += count_samples(workload, changes);
    replayed.time += ratio(outcome.time_s, unchanged.time_s) / windows;
    replayed.estimated += ratio(changed->estimated_s, unchanged.time_s) / windows;
    for (const auto& [before, after] : std::views::zip(workload.worker_pools, changed->worker_pools))
      replayed.resizes_threads = replayed.resizes_threads || before.library_threads != after.library_threads;
    add_demands(replayed.demands, *changed, windows * unchanged.time_s);
    for (std::size_t slice = 0; slice < replay::kSlices; ++slice) {
      const double at_s = workload.begin_s + (workload.length_s * (static_cast<double>(slice) + 0.5) / replay::kSlices);
      if (unchanged.slice_s[slice] > 0)
        replayed.slices.emplace_back(at_s, unchanged.slice_s[slice], outcome.slice_s[slice]);
    }
  }
  // Leaving out the wait for the first item must not beat a resource's bound. The unchanged replay's own excess cancels
  // out.
  const auto busiest = [](const replay::Demands& all) {
    return all.empty() ? 0 : std::ranges::max(all | std::views::values);
  };
  replayed.time = std::max({replayed.time, busiest(replayed.demands) / std::max(busiest(demands_), 1.0), 1e-4});
  return replayed;
}

Prediction Predictor::predict(const Changes& changes) const {
  Prediction prediction{.framework = setup_.framework, .is_python = setup_.is_python, .unit = setup_.unit};
  for (const replay::Change& change : changes) prediction.changes.push_back(with_current_value(change, setup_));
  if (changes.size() == 1)
    prediction.gain = workloads_.estimate(changes.front()).or_else([&] { return savings_.estimate(changes.front()); });
  if (prediction.gain) {
    prediction.is_estimate = true;
    return prediction;
  }
  if (kernels_ && kernels_->answers(changes)) {
    kernels_->predict(prediction);
    // The replay of threads and queues may still answer, from the GPU's busy time.
    if (!kernels_->check().decline || check_.decline) return prediction;
  }
  const auto needs_kernels = [](const replay::Change& change) {
    return replay::can_rewrite_for(change) && (change.kind == ChangeKind::batch_size || !change.other.empty());
  };
  if (std::ranges::any_of(changes, needs_kernels)) {
    using Why = Decline::Why;
    if (!prediction.decline)
      prediction.decline = {.why = kernels_ ? Why::mixed_changes : is_on_gpu_ ? Why::no_kernels : Why::no_gpu};
    return prediction;
  }
  prediction.decline.reset();
  const auto replayed = check_.decline ? std::unexpected(*check_.decline) : replay_windows(changes, false);
  if (!replayed) {
    prediction.decline = replayed.error();
    return prediction;
  }
  const double speedup = 1 / with_pauses(replayed->time, changes);
  if (may_start_threads_ && prediction.is_only(ChangeKind::cores) && changes[0].value > 1 && speedup < kLeastGain) {
    prediction.decline = {.why = Decline::Why::unseen_threads, .subject = *may_start_threads_};
    return prediction;
  }
  if (replayed->resizes_threads && !std::ranges::contains(changes, ChangeKind::threads, &replay::Change::kind)) {
    if (const auto fixed = replay_windows(changes, true))
      prediction.fixed_threads_speedup = 1 / with_pauses(fixed->time, changes);
  }
  prediction.slices = replayed->slices;
  const double doubt =
      std::hypot(doubt_of(speedup, demands_, replayed->demands),
                 ratio(2.5 * std::min(std::abs(std::log(speedup)), 1.0), std::sqrt(replayed->samples)));
  const double margin =
      std::hypot(std::min(spread_of(prediction.slices), 0.1), check_.error_pct.value_or(0) / 100, doubt);
  const double wide = std::hypot(margin, kErrorOfEstimates * std::min(replayed->estimated / replayed->time, 1.0));
  // However wrong an estimate is, the job gets no faster than with all of its cores busy.
  const double spare_cores = -std::log(std::max(share_of(replayed->demands, Resource::cores) / replayed->time, 1e-4));
  const double upwards = std::clamp(spare_cores, margin, wide);
  Gain& gain = prediction.gain.emplace(speedup, speedup / std::exp(wide), speedup * std::exp(upwards),
                                       steady_s_ * (1 - (1 / speedup)));
  prediction.may_be_lost_to_sharing = workers_displace_threads_ && speedup < kGainThatSurvivesSharing &&
                                      std::ranges::any_of(prediction.changes, adds_loader_workers) &&
                                      !std::ranges::contains(changes, ChangeKind::threads, &replay::Change::kind);
  if (prediction.may_be_lost_to_sharing) gain.low = std::min(gain.low, 1 / kGainThatSurvivesSharing);
  gain.per_s = setup_.per_s.transform([&](double per_s) { return per_s * speedup; });
  set_next_bottleneck(gain, replayed->demands, replayed->time);
  return prediction;
}

}  // namespace stallwatch
