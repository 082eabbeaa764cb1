// A GPU's clock is held down.
#include "analysis/rules/rules.hpp"

namespace stallwatch {

Findings find_gpu_throttle(const Facts& facts) {
  // A GPU that is well used runs at its power cap, some way under its highest clock.
  constexpr double kUsualAtPowerCap = 0.35;
  using Why = GpuThrottling::Why;
  Findings worst;
  if (!facts.device) return worst;
  for (const GpuTotals& gpu : facts.device->totals.gpus) {
    const auto clock = mean_of(gpu.throttled_clock_mhz);
    if (gpu.is_surely_ours == 0 || !clock || !gpu.max_clock_mhz) continue;
    const double slowdown = 1 - ratio(*clock, *gpu.max_clock_mhz);
    const double hot = mean_of(gpu.too_hot).value_or(0);
    const double braked = mean_of(gpu.slowed_by_hardware).value_or(0);
    const double capped = slowdown > kUsualAtPowerCap ? mean_of(gpu.power_capped).value_or(0) : 0;
    const double share = std::max(hot + braked, capped);
    const double lost = mean_of(gpu.utilization_pct).value_or(100) / 100 * share * slowdown;
    const Why why = capped > hot + braked ? Why::power : hot >= braked ? Why::heat : Why::hardware;
    Finding finding = on_gpu(*facts.device, Cause::gpu_throttle, lost, GpuThrottling{.why = why, .gpu = gpu});
    finding.share = share;
    finding.confidence = facts.device->is_sure ? Confidence::high : Confidence::low;
    if (lost >= 0.05 && (worst.empty() || finding.lost_s > worst.front().lost_s)) worst = {finding};
  }
  return worst;
}

}  // namespace stallwatch
