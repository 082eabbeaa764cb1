#include "replay/device/calibration.hpp"

#include <cmath>

#include "replay/device/playback.hpp"

namespace stallwatch::replay {
namespace {

// Without the profiler, the host's operators and calls take between these shares of their traced time.
constexpr double kFastestHost = 0.2;
constexpr double kSlowestHost = 1.3;

Graph with_host_at(Graph graph, double factor) {
  for (HostCall& call : graph.calls) {
    const double time_s = call.before_s + call.own_s;
    if (time_s > 0 && !call.is_in_input()) call.scale(1 - ((1 - factor) * call.traced_s / time_s));
  }
  return graph;
}

// The profiler's start lets the loader's workers get ahead, so the profiled steps wait less than the others.
void set_input_time(Graph& graph, const UnprofiledStep& unprofiled) {
  const double traced_s = play_steadily(graph).input_s;
  for (HostCall& call : graph.calls) {
    if (call.is_in_input() && traced_s > 0) call.before_s *= unprofiled.input_s / traced_s;
  }
}

}  // namespace

Calibration calibrate(Graph graph, TraceSource source, std::optional<UnprofiledStep> unprofiled) {
  // torch's profiler about doubles the host's time, and a tracer of kernels alone adds a third.
  const double usual = source == TraceSource::kernels ? 0.75 : 0.5;
  if (!unprofiled) return {.graph = graph, .alternatives = {with_host_at(graph, usual)}};
  set_input_time(graph, *unprofiled);
  const auto time_at = [&](double factor) { return play_steadily(with_host_at(graph, factor)).time_s; };
  constexpr double kHostDoubt = 1.25;
  constexpr double kMostClockChange = 0.08;
  const double usual_s = time_at(usual);
  const bool is_host_hidden =
      usual_s < 1.03 * time_at(usual / kHostDoubt) && std::abs((usual_s / unprofiled->time_s) - 1) < kMostClockChange;
  Calibration result;
  if (is_host_hidden) {
    // A GPU under steady load runs at another clock than in a few steps after a pause.
    for (DeviceTask& task : graph.tasks) task.duration_s *= unprofiled->time_s / usual_s;
    result.graph = with_host_at(graph, usual);
    result.alternatives = {with_host_at(graph, usual / kHostDoubt), with_host_at(graph, usual * kHostDoubt)};
  } else {
    double low = kFastestHost;
    double high = kSlowestHost;
    while (high - low > 0.005) (time_at((low + high) / 2) < unprofiled->time_s ? low : high) = (low + high) / 2;
    result.graph = with_host_at(graph, (low + high) / 2);
  }
  const double time_s = play_steadily(result.graph).time_s;
  result.error = (time_s / unprofiled->time_s) - 1;
  if (unprofiled->waits_for_workers) {
    result.graph.shortest_step_s = time_s;
    for (Graph& each : result.alternatives) each.shortest_step_s = time_s;
  }
  return result;
}

}  // namespace stallwatch::replay
