// Uploads come from pinned memory, at the speed of the bus, and the host does not wait for them.
#include "replay/device/changes.hpp"

namespace stallwatch::replay {

Rewrite pin_memory(Graph& graph, const Change& change, Outlook outlook) {
  // Each generation of PCIe doubles the speed. Pinned copies reach about this on the third.
  constexpr double kThirdGenerationBytesPerS = 12e9;
  constexpr double kLeastWorthPinningS = 20e-6;
  if (change.other != "on") return std::unexpected("only pin_memory=on is simulated");
  const int newest = graph.gpu != nullptr ? graph.gpu->pcie_generation : 4;
  // The board may be a generation older than the GPU.
  const double generation = by_outlook(outlook, std::max(newest - 1, 3), newest, graph.gpu != nullptr ? newest : 5);
  const double bytes_per_s = kThirdGenerationBytesPerS * std::exp2(generation - 3);
  bool follows_upload = false;
  for (HostCall& call : graph.calls) {
    if (call.kind == HostCall::Kind::marker) continue;
    const bool is_its_wait = std::exchange(follows_upload, false) && call.kind == HostCall::Kind::sync;
    for (DeviceTask& task : graph.tasks_of(call)) {
      if (task.work != Work::upload || !task.is_pageable) continue;
      follows_upload = true;
      if (task.duration_s < kLeastWorthPinningS || task.bytes == 0) continue;
      task.duration_s = std::min(task.duration_s, task.bytes / bytes_per_s);
      task.latency_s = std::min(task.latency_s, kLeastWorthPinningS);
      call.own_s = std::min(call.own_s, kLeastWorthPinningS);
    }
    // Without non_blocking=True, the host still waits for each copy.
    if ((follows_upload || is_its_wait) && outlook != Outlook::worst) {
      call.awaited.clear();
      if (is_its_wait) call.kind = HostCall::Kind::marker;
    }
  }
  return Rewritten{.is_estimate = true};
}

}  // namespace stallwatch::replay
