#include "analysis/prediction/predictor.hpp"

#include <cmath>
#include <format>
#include <ranges>

#include "analysis/prediction/brief.hpp"
#include "analysis/prediction/windows.hpp"
#include "analysis/prediction/wording.hpp"
#include "analysis/steady.hpp"
#include "analysis/training/loop.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"
#include "replay/rework.hpp"

namespace stallwatch {
namespace {

using replay::ChangeKind;
using replay::Resource;

constexpr double kWorstMiss = 0.05;
constexpr double kMostUnexplained = 0.1;
constexpr std::size_t kFewestItems = 6;

void add_demands(replay::Demands& shares, const replay::Workload& workload, double whole_s) {
  for (const auto& [resource, seconds] : replay::measure_demands(workload)) shares[resource] += ratio(seconds, whole_s);
}

double share_of(const replay::Demands& demands, Resource resource) {
  const auto found = demands.find({resource, ""});
  return found != demands.end() ? found->second : 0;
}

// The standard error of the mean ratio, as a share of it. Only the steps between neighbours count: a bottleneck that
// moves is no noise.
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

// A function's share of the time is only sampled. 0 if no change names one.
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

}  // namespace

Predictor::Predictor(const Groundwork& ground, Setup setup, const DetailSource& source) : setup_(std::move(setup)) {
  check_.reason = find_obstacle(ground);
  if (check_.reason.empty()) read_windows(ground, source);
  if (check_.reason.empty()) check_windows(ground);
  learn_names(ground);
}

void Predictor::read_windows(const Groundwork& ground, const DetailSource& source) {
  replay::ReplayConfig brief = write_brief(ground);
  const Verdict& verdict = ground.report.verdict;
  steady_s_ = verdict.to_s - verdict.from_s;
  const auto windows = choose_windows(ground.steady, source.covered);
  for (const TimeRange window : windows) {
    const Nanos margin = std::min(window.length() / 2, 10 * kSecond);
    brief.window = window;
    brief.totals = sum_of(intervals_around(ground.steady, window));
    if (auto workload = replay::extract(source.read({.from = window.from - margin, .to = window.to + margin}), brief))
      windows_.push_back({.workload = std::move(*workload)});
  }
  if (windows_.empty()) check_.reason = "the run's single events for that time are gone, or not written yet";
  if (windows.size() < 2 || !brief.trains) return;
  for (const Phase phase : {Phase::evaluation, Phase::checkpoint, Phase::recompile})
    pauses_[name_of(phase)] = warm_share(ground.whole.ranks.back(), phase);
}

void Predictor::check_windows(const Groundwork& ground) {
  const auto windows = static_cast<double>(windows_.size());
  double error = 0;
  double unexplained = 0;
  std::size_t items = 0;
  for (auto& [workload, unchanged] : windows_) {
    const replay::WorkerPool& pacer = workload.worker_pools[workload.pacer];
    unchanged = replay::simulate(*replay::rework(workload, {}));
    error += (unchanged.is_stuck ? 1 : ratio(workload.length_s, unchanged.time_s) - 1) / windows;
    unexplained += ratio(pacer.unexplained_s, pacer.replicas * workload.length_s) / windows;
    items += pacer.has_items ? pacer.tasks.size() : kFewestItems;
    check_.replayed_s += workload.length_s;
    const auto plain = replay::rework(workload, without_pauses({}));
    if (!pauses_.empty()) unchanged = replay::simulate(*plain);
    add_demands(demands_, *plain, windows * unchanged.time_s);
  }
  check_.windows = std::ssize(windows_);
  check_.error_pct = 100 * error;
  const std::string pacer = write_brief(ground).pacer;
  if (items < kFewestItems) {
    check_.reason = std::format("the run is too short: {} did {} in the steady stretch", pacer,
                                format_count(static_cast<std::int64_t>(items), "item"));
    return;
  }
  for (const replay::WorkerPool& worker_pool : windows_.front().workload.worker_pools) {
    const auto demand = demands_.find({Resource::stage, worker_pool.stages.front()});
    if (!worker_pool.sizes_batches || demand == demands_.end() || demand->second < 0.5) continue;
    check_.reason =
        std::format("{} takes whatever is waiting as one batch, so its work for an item would change with the load",
                    worker_pool.stages.front());
    check_.casts_doubt = true;
    return;
  }
  // While the cores are the limit, a thread also waits for others that only lack one.
  const bool cores_limit =
      std::max(share_of(demands_, Resource::cores), share_of(demands_, Resource::cpu_quota)) > 0.95;
  if (unexplained > kMostUnexplained && !cores_limit) {
    check_.reason = std::format("{} spends {} of its time waiting for another thread in a way that no hook explains",
                                pacer, format_percent(unexplained));
  } else if (std::abs(error) > kWorstMiss) {
    check_.reason =
        std::format("replayed with no change, the job comes out {:.1f}% {} than it ran, so the record lacks something",
                    100 * std::abs(error), error > 0 ? "faster" : "slower");
  }
  check_.casts_doubt = !check_.reason.empty();
}

void Predictor::learn_names(const Groundwork& ground) {
  std::set<std::string> parts;
  for (const StageReport& stage : ground.report.stages) {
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
        setup_.stages[stage].is_python = worker_pool.has_gil;
        setup_.stages[stage].has_own_processes = worker_pool.has_own_processes;
      }
    }
  }
  std::ranges::copy(pauses_ | std::views::keys, std::inserter(parts, parts.end()));
  vocabulary_.parts.assign(parts.begin(), parts.end());
  for (const ChannelReport& channel : ground.report.channels) vocabulary_.channels.push_back(channel.name);
  vocabulary_.has_gpu = demands_.contains({Resource::gpu, ""}) || (windows_.empty() && !ground.whole.gpus.empty());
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

Replayed Predictor::predict(const Changes& changes) const {
  Replayed replayed{.changes = changes, .prediction = describe_changes(changes, setup_)};
  Prediction& prediction = replayed.prediction;
  prediction.reason = check_.reason;
  if (!prediction.reason.empty()) return replayed;
  const auto windows = static_cast<double>(windows_.size());
  double share = 0;
  double samples = 0;
  replay::Demands demands;
  for (const auto& [workload, unchanged] : windows_) {
    const auto changed = replay::rework(workload, without_pauses(changes));
    const replay::Outcome outcome = changed ? replay::simulate(*changed) : replay::Outcome{};
    if (!changed || outcome.is_stuck) {
      prediction.reason = changed ? "the replay deadlocks with that, and the job may too" : changed.error();
      return replayed;
    }
    samples += count_samples(workload, changes);
    share += ratio(outcome.time_s, unchanged.time_s) / windows;
    add_demands(demands, *changed, windows * unchanged.time_s);
    for (std::size_t slice = 0; slice < replay::kSlices; ++slice) {
      const double at_s = workload.begin_s + (workload.length_s * (static_cast<double>(slice) + 0.5) / replay::kSlices);
      if (unchanged.slice_s[slice] > 0)
        replayed.slices.emplace_back(at_s, unchanged.slice_s[slice], outcome.slice_s[slice]);
    }
  }
  // The discount for filling must not beat a bound. That of the unchanged replay cancels out.
  const auto busiest = [](const replay::Demands& all) {
    return all.empty() ? 0 : std::ranges::max(all | std::views::values);
  };
  share = std::max({share, busiest(demands) / std::max(busiest(demands_), 1.0), 1e-4});
  const double speedup = 1 / with_pauses(share, changes);
  const double doubt = std::hypot(doubt_of(speedup, demands_, demands),
                                  ratio(2.5 * std::min(std::abs(std::log(speedup)), 1.0), std::sqrt(samples)));
  const double margin =
      std::exp(std::hypot(std::min(spread_of(replayed.slices), 0.1), check_.error_pct.value_or(0) / 100, doubt));
  Gain& gain = prediction.gain.emplace(speedup, speedup / margin, speedup * margin, steady_s_ * (1 - (1 / speedup)));
  gain.per_s = setup_.per_s.transform([&](double per_s) { return per_s * speedup; });
  describe_limit(gain, demands, share, setup_);
  return replayed;
}

}  // namespace stallwatch
