// The work between two synchronizations is launched at once, so the host time between its launches goes.
#include "replay/device/changes.hpp"

namespace stallwatch::replay {

Rewrite capture_cuda_graphs(Graph& graph, const Change& change, Outlook outlook) {
  using Kind = HostCall::Kind;
  // A longer stretch outside the model is the job's own work, which no graph replaces.
  constexpr double kLongestLaunchS = 1e-3;
  constexpr double kGraphLaunchS = 20e-6;
  constexpr double kGapInGraphS = 1e-6;
  if (change.other != "on") return std::unexpected("only cuda_graphs=on is simulated");
  // A model that has graphs already keeps its code around them.
  const bool has_graphs = std::ranges::contains(graph.calls, Kind::graph_launch, &HostCall::kind);
  bool starts_a_graph = true;
  for (HostCall& call : graph.calls) {
    // torch.compile's graphs leave the optimizer out.
    const bool is_left_out = call.is_in_input() || (has_graphs && call.is_in_model()) ||
                             (outlook == Outlook::worst && call.phase == Phase::optimizer);
    const bool is_launching = call.is_in_model() || call.phase == Phase::optimizer || call.before_s < kLongestLaunchS;
    if (!is_left_out && is_launching) call.before_s = 0;
    if (call.kind != Kind::launch || is_left_out) {
      starts_a_graph = starts_a_graph || call.kind != Kind::marker;
      continue;
    }
    call.own_s = std::exchange(starts_a_graph, false) ? kGraphLaunchS : 0;
    for (DeviceTask& task : graph.tasks_of(call)) {
      task.gap_s = std::min(task.gap_s, kGapInGraphS);
      // A capture needs copies into fixed buffers, and makes some libraries choose slower kernels.
      task.duration_s *= by_outlook(outlook, 1.15, 1, 0.97);
    }
  }
  return Rewritten{};
}

}  // namespace stallwatch::replay
