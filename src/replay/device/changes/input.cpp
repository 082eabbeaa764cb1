// Batches are ready when the loop asks for them, or come from that many workers instead of from the loop itself.
#include "replay/device/changes.hpp"
#include "replay/device/playback.hpp"

namespace stallwatch::replay {

Rewrite speed_up_input(Graph& graph, const Change& change, Outlook outlook) {
  if (std::ranges::none_of(graph.calls, &HostCall::is_in_input))
    return std::unexpected("the trace shows no DataLoader");
  const bool adds_workers = change.kind == ChangeKind::replicas;
  if (adds_workers && change.value == 0) return Rewritten{};
  // The loop still receives each batch, and copies it from memory that another core has written.
  const double left = adds_workers ? by_outlook(outlook, 0.6, 0.2, 0) : 0;
  graph.shortest_step_s = adds_workers ? play_steadily(graph).input_s / change.value : 0;
  for (HostCall& call : graph.calls) {
    if (call.is_in_input()) call.before_s *= left;
  }
  return Rewritten{.is_estimate = adds_workers};
}

}  // namespace stallwatch::replay
