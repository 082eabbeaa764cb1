// The kernels of the forward and backward passes and the input grow with the batch, and the rest stays.
#include "replay/device/changes.hpp"

namespace stallwatch::replay {
namespace {

// Returns the part of the task's time that grows in proportion to the batch.
double time_for_samples(const DeviceTask& task, const GpuModel* gpu, Outlook outlook) {
  // A kernel takes about this long with nothing to do.
  const double own_s = std::max(task.duration_s - by_outlook(outlook, 1e-6, 3e-6, 10e-6), 0.0);
  const auto peak = gpu != nullptr ? gpu->peak_flops_per_s(task.cost.precision) : std::nullopt;
  if (!peak || task.cost.kind != OperatorKind::matmul || task.cost.is_batched) return own_s;
  // A product with few rows waits for its weights, and more rows cost only their arithmetic.
  const double computing_s = task.cost.flops / *peak;
  const bool waits_for_weights = 2 * computing_s < task.cost.bytes / gpu->memory_bytes_per_s();
  return waits_for_weights ? std::min(own_s, task.share_of_operator * computing_s * by_outlook(outlook, 8, 3, 1))
                           : own_s;
}

}  // namespace

Rewrite resize_batch(Graph& graph, const Change& change, Outlook outlook) {
  const bool is_a_factor = change.other == "x";
  if (!is_a_factor && !graph.batch_size)
    return std::unexpected("the present batch size is not known; give a factor, such as batch_size=2x");
  const double factor = is_a_factor ? change.value : change.value / *graph.batch_size;
  // Larger kernels may use the GPU better or worse than the traced ones.
  const double growth =
      (factor - 1) * (factor > 1 ? by_outlook(outlook, 1.1, 1, 0.85) : by_outlook(outlook, 0.85, 1, 1));
  graph.shortest_step_s *= factor;
  for (HostCall& call : graph.calls) {
    // The loop's own code may make or unpack each sample.
    if (call.is_in_input() || (outlook == Outlook::worst && call.phase == Phase::other && factor > 1))
      call.before_s *= factor;
    if (call.phase == Phase::optimizer) continue;
    for (DeviceTask& task : graph.tasks_of(call)) {
      if (task.work == Work::communication) continue;
      task.duration_s += growth * time_for_samples(task, graph.gpu, outlook);
      task.bytes *= factor;
    }
  }
  return Rewritten{.is_estimate = true, .work = factor};
}

}  // namespace stallwatch::replay
