// The GPU finishes its kernels as fast as the host launches them.
#include <format>

#include "analysis/device/losses/losses.hpp"
#include "analysis/units.hpp"

namespace stallwatch {

std::optional<Finding> find_launch(const DeviceCase& seen) {
  if (seen.idle(Idle::launch) < 0.2) return std::nullopt;
  Finding finding = seen.finding("launch", seen.idle(Idle::launch), "waits for the host to launch its kernels");
  const WorkTotals kernels = seen.sum_work({Work::kernel});
  finding.evidence =
      kernels.count > 0
          ? std::format("Its kernels take {} each, and one comes every {}.",
                        format_milliseconds(ratio(kernels.total_ns, kernels.count) / kMillisecond),
                        format_milliseconds(ratio(seen.view.timed->span_ns, kernels.count) / kMillisecond))
          : "It finishes forward, backward or the optimizer as fast as the host can issue them.";
  finding.remedy = "Launch fewer, larger kernels: bigger batches, torch.compile or CUDA graphs, and a fused optimizer.";
  return finding;
}

}  // namespace stallwatch
