// The host goes on where it waited for the GPU: at one named place, or at all of them.
#include "replay/device/changes.hpp"

namespace stallwatch::replay {

Rewrite remove_syncs(Graph& graph, const Change& change, Outlook /*outlook*/) {
  for (HostCall& call : graph.calls) {
    if (call.sync < 0 || (!change.other.empty() && graph.syncs[static_cast<std::size_t>(call.sync)] != change.other))
      continue;
    // The host itself stages a copy from pageable memory, whatever follows it.
    if (call.kind == HostCall::Kind::blocking_copy && graph.tasks_of(call).back().work == Work::upload) continue;
    call.kind = call.tasks > 0 ? HostCall::Kind::launch : HostCall::Kind::marker;
    call.awaited.clear();
    if (call.tasks == 0) call.own_s = 0;
  }
  return Rewritten{};
}

}  // namespace stallwatch::replay
