// A GPU whose clock is held down.
#include <algorithm>
#include <format>

#include "analysis/device/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

std::optional<Finding> find_throttling(const GpuTotals& gpu, double length_s) {
  // A GPU that is well used runs at its power cap, some way under its highest clock.
  constexpr double kUsualAtPowerCap = 0.35;
  const auto clock = mean_of(gpu.throttled_clock_mhz);
  if (gpu.is_surely_ours == 0 || !clock || !gpu.max_clock_mhz) return std::nullopt;
  const double slowdown = 1 - ratio(*clock, *gpu.max_clock_mhz);
  const double hot = mean_of(gpu.too_hot).value_or(0);
  const double braked = mean_of(gpu.slowed_by_hardware).value_or(0);
  const double capped = slowdown > kUsualAtPowerCap ? mean_of(gpu.power_capped).value_or(0) : 0;
  const double share = std::max(hot + braked, capped);
  const double lost = mean_of(gpu.utilization_pct).value_or(100) / 100 * share * slowdown;
  if (lost < 0.05) return std::nullopt;
  const bool is_capped = capped > hot + braked;
  const bool is_hot = !is_capped && hot >= braked;
  return Finding{
      .cause = "gpu_throttle",
      .target = "gpu",
      .lost_s = lost * length_s,
      .summary = std::format("GPU {} is slowed down: {}.", gpu.index,
                             is_capped ? "it is at its power limit"
                             : is_hot  ? "it is too hot"
                                       : "its hardware brakes it"),
      .evidence = std::format(
          "For {} of its working time its clock was {:.0f} MHz of {}{}{}.", format_percent(share), *clock,
          *gpu.max_clock_mhz,
          is_hot && gpu.highest_temperature_c ? std::format(", at up to {} °C", *gpu.highest_temperature_c) : "",
          is_capped && gpu.power_limit_mw ? std::format(", at a limit of {} W", *gpu.power_limit_mw / 1000) : ""),
      .remedy = is_capped ? "Raise the limit (nvidia-smi -pl), or use another machine."
                          : "Check its cooling and power supply, or ask for another machine."};
}

}  // namespace

std::optional<Finding> find_throttling(const DeviceView& view) {
  std::optional<Finding> worst;
  for (const GpuTotals& gpu : view.totals.gpus) {
    if (auto finding = find_throttling(gpu, view.length_s); finding && (!worst || finding->lost_s > worst->lost_s))
      worst = std::move(finding);
  }
  return worst;
}

}  // namespace stallwatch
