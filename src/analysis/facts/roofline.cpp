#include "analysis/facts/roofline.hpp"

#include <map>

#include "analysis/units.hpp"
#include "timeline/profile/flops.hpp"

namespace stallwatch {

std::optional<Bound> bound_of(const OperatorTotals& row, const ProfileReport& report, const GpuModel* gpu) {
  // A kernel or a CPU operator that is shorter than these is mostly the cost of starting it.
  constexpr Nanos kTinyKernel = 5 * kMicrosecond;
  constexpr Nanos kTinyOperator = 10 * kMicrosecond;
  // With fewer FLOPs than these for each byte, a processor waits for its memory.
  constexpr double kCpuRidge = 8;
  constexpr double kUsualGpuRidge = 20;
  if (row.communicates != 0 || row.name.starts_with("c10d::") || row.name.starts_with("gloo:"))
    return Bound::communication;
  if (report.is_of_gpu ? row.device_ns < kTinyKernel * row.launches : row.host_ns < kTinyOperator * row.count)
    return Bound::launch;
  if (row.bytes == 0 || !row.name.contains("::") || (row.flops == 0 && is_named_as_matmul(row.name)))
    return std::nullopt;
  const auto peak = gpu != nullptr ? gpu->peak_flops_per_s(row.precision) : std::nullopt;
  const double ridge = !report.is_of_gpu ? kCpuRidge : peak ? *peak / gpu->memory_bytes_per_s() : kUsualGpuRidge;
  if (row.flops > 0) return row.flops >= ridge * row.bytes ? Bound::compute : Bound::memory;
  // An operator that is far slower than its bytes allow computes something that has no formula, such as random numbers.
  constexpr double kSlowCpuBytesPerS = 1.5e9;
  const double slow = !report.is_of_gpu ? kSlowCpuBytesPerS : gpu != nullptr ? gpu->memory_bytes_per_s() / 20 : 0;
  return row.bytes < slow * seconds(report.is_of_gpu ? row.device_ns : row.host_ns) ? Bound::compute : Bound::memory;
}

void add_flops(ProfileReport& report, const Profile& profile, const GpuModel* gpu, Figure step_ms) {
  constexpr double kNegligible = 0.01;
  if (profile.facts.has_all_flops == 0) return;
  const auto steps = static_cast<double>(std::max<std::int64_t>(report.steps, 1));
  std::map<Precision, double> by_precision;
  double flops = 0;
  double recomputed = 0;
  for (const OperatorTotals& row : profile.operators) {
    by_precision[row.precision] += (row.flops - row.recomputed_flops) / steps;
    flops += (row.flops - row.recomputed_flops) / steps;
    recomputed += row.recomputed_flops / steps;
  }
  report.flops_per_step = flops;
  report.recomputed_flops_per_step = recomputed;
  if (flops <= 0) return;
  report.precision = std::ranges::max_element(by_precision, {}, [](const auto& each) { return each.second; })->first;
  if (step_ms > 0.0) report.flops_per_s = 1000 * flops / *step_ms;
  // A step in several precisions has the peak at which all of its FLOPs would take their least time.
  double least_s = 0;
  for (const auto [precision, amount] : by_precision) {
    const auto peak = gpu != nullptr ? gpu->peak_flops_per_s(precision) : std::nullopt;
    if (!peak && amount > kNegligible * flops) return;
    least_s += peak ? amount / *peak : 0;
  }
  report.peak_flops_per_s = ratio(flops, least_s);
  if (report.flops_per_s) report.mfu = ratio(*report.flops_per_s, *report.peak_flops_per_s);
}

}  // namespace stallwatch
