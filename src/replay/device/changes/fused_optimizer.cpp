// The optimizer reads and writes each tensor once, in a few kernels.
#include "replay/device/changes.hpp"

namespace stallwatch::replay {

Rewrite fuse_optimizer(Graph& graph, const Change& change, Outlook outlook) {
  if (change.other != "fused") return std::unexpected("only optimizer=fused is simulated");
  if (graph.has_fused_optimizer) return std::unexpected("the optimizer is fused already");
  const bool is_adam = graph.optimizer == "Adam" || graph.optimizer == "AdamW";
  if (!is_adam && graph.optimizer != "SGD" && graph.optimizer != "Adagrad")
    return std::unexpected(graph.optimizer.empty() ? "the trace shows no optimizer"
                                                   : "torch has no fused " + graph.optimizer);
  // Adam's separate passes touch each element 20 times, and the fused kernel 7 times. The others make few passes.
  const double device = is_adam ? by_outlook(outlook, 0.55, 7.0 / 20, 0.25) : by_outlook(outlook, 1, 0.8, 0.5);
  // Python still gathers each parameter's tensors.
  const double host = is_adam ? by_outlook(outlook, 0.85, 0.5, 0.2) : by_outlook(outlook, 1.1, 0.9, 0.5);
  for (HostCall& call : graph.calls) {
    if (call.phase != Phase::optimizer) continue;
    call.scale(host);
    for (DeviceTask& task : graph.tasks_of(call)) {
      if (task.work == Work::kernel) task.duration_s *= device;
    }
  }
  return Rewritten{.is_estimate = true};
}

}  // namespace stallwatch::replay
