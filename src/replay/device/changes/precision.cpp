// Multiplications of 32-bit floats move to the tensor cores, and take the time that a roofline gives them.
#include "replay/device/changes.hpp"

namespace stallwatch::replay {
namespace {

// Returns the task's time in the lower precision, on that GPU.
double time_on_tensor_cores(const DeviceTask& task, const GpuModel& gpu, Precision precision, Outlook outlook) {
  constexpr double kShortestKernelS = 3e-6;
  const OperatorCost& cost = task.cost;
  const bool halves = precision == Precision::bf16;
  if (cost.precision == Precision::tf32) return task.duration_s * (halves ? by_outlook(outlook, 0.9, 0.6, 0.4) : 1);
  // The TF32 switch is for matrix products. cuDNN has it on already, and attention has kernels of its own.
  if (cost.precision != Precision::fp32 || (!halves && cost.kind != OperatorKind::matmul)) return task.duration_s;
  const double peak = gpu.peak_flops_per_s(precision).value_or(0);
  const double plain_peak = gpu.peak_flops_per_s(Precision::fp32).value_or(0);
  if (cost.kind == OperatorKind::attention)
    return task.duration_s * std::max(by_outlook(outlook, 0.4, 0.2, 0.1), plain_peak / peak / 2);
  // A convolution that cuDNN kept off the tensor cores, such as a depthwise one, only moves fewer bytes.
  if (cost.kind != OperatorKind::matmul) return task.duration_s * by_outlook(outlook, 1, 0.6, 0.25);
  double rate = peak * by_outlook(outlook, 0.4, 0.6, 0.85);
  // The fast kernels need rows of a multiple of 16 bytes.
  if (!cost.is_aligned) rate = std::min(rate, plain_peak * by_outlook(outlook, 1, 2, 4));
  const double roofline_s = std::max(cost.flops / rate, cost.bytes / (halves ? 2 : 1) / gpu.memory_bytes_per_s());
  return std::min(task.duration_s, (task.share_of_operator * roofline_s) + kShortestKernelS);
}

}  // namespace

Rewrite lower_precision(Graph& graph, const Change& change, Outlook outlook) {
  if (change.other != "bf16" && change.other != "tf32") return std::unexpected("only bf16 and tf32 are simulated");
  const Precision precision = change.other == "bf16" ? Precision::bf16 : Precision::tf32;
  if (graph.gpu == nullptr) return std::unexpected("this GPU's peak speeds are not known");
  if (!graph.gpu->peak_flops_per_s(precision)) return std::unexpected("this GPU has no units for " + change.other);
  double counted_s = 0;
  double in_32_bits_s = 0;
  for (const DeviceTask& task : graph.tasks) {
    const bool is_wide = task.cost.precision == Precision::fp32 || task.cost.precision == Precision::tf32;
    counted_s += task.cost.flops > 0 ? task.duration_s : 0;
    in_32_bits_s += task.cost.flops > 0 && is_wide ? task.duration_s : 0;
  }
  if (counted_s == 0)
    return std::unexpected("the trace has no shapes of matrix products; `run --profile` records them");
  if (in_32_bits_s < counted_s / 2) return std::unexpected("the job multiplies in 16 bits or fewer already");
  for (HostCall& call : graph.calls) {
    if (call.phase == Phase::optimizer || call.is_in_input()) continue;
    // Autocast's casts are more operators for the host, and cost the GPU about what smaller activations save.
    if (precision == Precision::bf16) call.scale(by_outlook(outlook, 1.35, 1.15, 1));
    for (DeviceTask& task : graph.tasks_of(call)) {
      if (task.cost.flops > 0) {
        task.duration_s = time_on_tensor_cores(task, *graph.gpu, precision, outlook);
      } else if (precision == Precision::bf16 && task.work == Work::kernel) {
        task.duration_s *= by_outlook(outlook, 1.25, 1, 0.55);
      }
    }
  }
  return Rewritten{.is_estimate = true};
}

}  // namespace stallwatch::replay
