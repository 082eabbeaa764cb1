#include "runs/followed_run.hpp"

#include <algorithm>
#include <ranges>

#include "store/layout.hpp"
#include "timeline/hosts.hpp"

namespace stallwatch {

FollowedRun::FollowedRun(RunLocation location)
    : location_(std::move(location)),
      takes_all_(summaries_in(location_.summaries.front().parent_path()).size() == location_.summaries.size()) {}

bool FollowedRun::look() {
  // A host may join, unless one was asked for.
  if (!hosts_.empty() && hosts_.front().run().live && takes_all_)
    location_.summaries = run_in(location_.summaries.front().parent_path()).value_or(location_).summaries;
  for (const auto& summary : location_.summaries) {
    if (!std::ranges::contains(hosts_, summary, &FollowedSummary::path)) hosts_.emplace_back(summary);
  }
  return std::ranges::count_if(hosts_, &FollowedSummary::look) > 0;
}

bool FollowedRun::read_figures() { return std::ranges::any_of(hosts_, &FollowedSummary::read_figures); }
bool FollowedRun::read_points() { return std::ranges::any_of(hosts_, &FollowedSummary::read_points); }

Run FollowedRun::run() const {
  const Run& lead =
      std::ranges::min_element(hosts_, {}, [](const FollowedSummary& host) { return lowest_rank(host.run()); })->run();
  Run run = lead;
  for (const FollowedSummary& host : hosts_) {
    if (&host.run() != &lead) join_host(run, host.run(), time_offset(lead, host.run()));
  }
  run.start.name = location_.name;
  return run;
}

const FollowedSummary* FollowedRun::host_of(const MetricKey& metric) const {
  const auto host =
      std::ranges::find_if(hosts_, [&](const FollowedSummary& each) { return each.curves().contains(metric); });
  return host != hosts_.end() ? &*host : nullptr;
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

bool FollowedRun::read_closely(const MetricKey& metric, StepRange steps) {
  const FollowedSummary* host = host_of(metric);
  if (host == nullptr || host->curves().at(metric).has_single_steps()) return false;
  if (const std::tuple wanted{metric, steps, host->edition()}; wanted != close_.of) close_ = {.of = wanted};
  if (host->read_closely(close_.tail, metric, steps, close_.curve)) return true;
  return !std::exchange(close_.is_whole, true);
}

const Curve* FollowedRun::close_look(const MetricKey& metric, StepRange steps) const {
  const FollowedSummary* host = host_of(metric);
  return host != nullptr && close_.is_whole && close_.of == std::tuple{metric, steps, host->edition()} ? &close_.curve
                                                                                                       : nullptr;
}

}  // namespace stallwatch
