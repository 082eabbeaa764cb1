#include "import/device_steps.hpp"

#include <cmath>

#include "timeline/device/host_index.hpp"

namespace stallwatch {
namespace {

// Returns when the host had passed each edge and the GPU had finished all that was launched before it.
std::vector<Nanos> find_device_edges(Trace& trace, const std::vector<Nanos>& host_edges) {
  const HostIndex host(trace);
  std::vector<Nanos> edges = host_edges;
  Nanos first_launched = INT64_MAX;
  for (const WorkRecord& work : trace.work) {
    const CallRecord* call = host.launch_of(work);
    if (call == nullptr) continue;
    const auto edge = std::ranges::upper_bound(host_edges, call->begin) - host_edges.begin();
    if (edge < std::ssize(edges)) edges[edge] = std::max(edges[edge], work.end);
    first_launched = std::min(first_launched, work.begin);
  }
  // Work with no launch in the trace is left over from earlier steps.
  for (const WorkRecord& work : trace.work) {
    if (work.end <= first_launched && first_launched != INT64_MAX) edges[0] = std::max(edges[0], work.end);
  }
  for (std::size_t at = 1; at < edges.size(); ++at) edges[at] = std::max(edges[at], edges[at - 1]);
  return edges;
}

}  // namespace

PacedSteps pace_steps(Trace& trace, const std::vector<Nanos>& host_ends) {
  constexpr double kKeepsPace = 0.05;
  PacedSteps steps{trace.phases, host_ends};
  if (host_ends.empty() || trace.step_edges.empty()) return steps;
  std::vector<Nanos> host = host_ends;
  host.insert(host.begin(), trace.step_edges.front());
  const std::vector<Nanos> device = find_device_edges(trace, host);
  const auto length = [](const std::vector<Nanos>& edges) { return static_cast<double>(edges.back() - edges.front()); };
  if (std::abs(length(device) - length(host)) <= kKeepsPace * length(host)) return steps;
  for (PhaseStart& start : steps.phases) {
    const auto step =
        std::clamp<std::ptrdiff_t>(std::ranges::upper_bound(host, start.time) - host.begin(), 1, std::ssize(host) - 1);
    // A step that is shorter on the GPU began with the host waiting for earlier work, so it loses its start.
    const Nanos shift = std::min(device[step - 1] - host[step - 1], device[step] - host[step]);
    start.time = std::max(start.time + shift, device[step - 1]);
  }
  steps.ends.assign(device.begin() + 1, device.end());
  return steps;
}

}  // namespace stallwatch
