#include "runs/followed_run.hpp"

#include <algorithm>
#include <ranges>

#include <set>
#include "runs/remote.hpp"
#include "store/layout.hpp"
#include "timeline/hosts.hpp"

namespace stallwatch {

FollowedRun::FollowedRun(RunLocation location)
    : location_(std::move(location)),
      takes_all_(summaries_in(location_.folder()).size() <= location_.summaries.size()) {}

bool FollowedRun::poll() {
  const auto before = std::exchange(machine_, read_machine(location_.folder()));
  // More hosts may join, unless the user asked for one host's file.
  if (auto listed = takes_all_ ? summaries_in(location_.folder()) : listed_; listed != listed_) {
    listed_ = std::move(listed);
    location_.summaries = run_in(location_.folder()).value_or(location_).summaries;
  }
  if (!hosts_.empty() && !std::ranges::contains(location_.summaries, hosts_.front().path())) hosts_.clear();
  const auto followed = hosts_ | std::views::transform(&FollowedSummary::path) | std::ranges::to<std::set>();
  for (const auto& summary : location_.summaries) {
    if (!followed.contains(summary)) hosts_.emplace_back(summary);
  }
  return std::ranges::count_if(hosts_, &FollowedSummary::poll) > 0 || machine_ != before;
}

bool FollowedRun::read_figures() { return std::ranges::any_of(hosts_, &FollowedSummary::read_figures); }
bool FollowedRun::read_points() { return std::ranges::any_of(hosts_, &FollowedSummary::read_points); }

Run FollowedRun::run() const {
  Run run = join_runs(hosts_ | std::views::transform(&FollowedSummary::run) | std::ranges::to<std::vector>());
  attach_machine(run, machine_);
  run.start.name = location_.name;
  return run;
}

const FollowedSummary* FollowedRun::host_of(const MetricKey& metric) const {
  const FollowedSummary* latest = nullptr;
  for (const FollowedSummary& host : hosts_) {
    if (host.curves().contains(metric) && (latest == nullptr || host.run().start.attempt > latest->run().start.attempt))
      latest = &host;
  }
  return latest;
}

const Curve* FollowedRun::curve(const MetricKey& metric) const {
  const FollowedSummary* host = host_of(metric);
  return host != nullptr ? &host->curves().at(metric) : nullptr;
}

std::int64_t FollowedRun::count_points() const {
  std::int64_t count = 0;
  for (const FollowedSummary& host : hosts_) {
    for (const Curve& each : host.curves() | std::views::values) count += each.count();
  }
  return count;
}

bool FollowedRun::read_zoomed(const MetricKey& metric, StepRange steps) {
  const FollowedSummary* host = host_of(metric);
  if (host == nullptr || host->curves().at(metric).has_single_steps()) return false;
  if (const std::tuple wanted{metric, steps, host->generation()}; wanted != zoom_.of) zoom_ = {.of = wanted};
  if (host->read_zoomed(zoom_.tail, metric, steps, zoom_.curve)) return true;
  return !std::exchange(zoom_.is_whole, true);
}

const Curve* FollowedRun::zoomed_curve(const MetricKey& metric, StepRange steps) const {
  const FollowedSummary* host = host_of(metric);
  return host != nullptr && zoom_.is_whole && zoom_.of == std::tuple{metric, steps, host->generation()} ? &zoom_.curve
                                                                                                        : nullptr;
}

}  // namespace stallwatch
