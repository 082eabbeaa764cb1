// The GPU idles for a reason that only its own timeline shows: synchronization, launches or copies.
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

WorkTotals sum_work(const DeviceView& device, std::initializer_list<Work> kinds, std::string_view word = "") {
  WorkTotals sum;
  for (const WorkTotals& row : device.totals.work) {
    if (row.rank == device.rank && device.timed && row.device == device.timed->device &&
        std::ranges::contains(kinds, row.work) && row.name.contains(word))
      merge(sum, row);
  }
  return sum;
}

}  // namespace

Findings find_device_sync(const Facts& facts) {
  const DeviceView* device = timeline_to_judge(facts);
  if (device == nullptr || device->shares.idle_for(Idle::sync) < 0.1) return {};
  Finding finding = on_gpu(*device, Cause::device_sync, device->shares.idle_for(Idle::sync));
  const auto& ranges = facts.whole.ranges;
  const auto longest = std::ranges::max_element(
      ranges, {}, [](const RangeTotals& range) { return range.domain == kDeviceWaits ? range.total_ns : 0; });
  if (longest != ranges.end() && longest->domain == kDeviceWaits)
    finding.evidence =
        DeviceWaits{.place = longest->name, .each_ms = ratio(longest->total_ns, longest->count) / kMillisecond};
  return {finding};
}

Findings find_launch(const Facts& facts) {
  const DeviceView* device = timeline_to_judge(facts);
  if (device == nullptr || !device->timed || device->shares.idle_for(Idle::launch) < 0.2) return {};
  Finding finding = on_gpu(*device, Cause::launch, device->shares.idle_for(Idle::launch));
  if (const WorkTotals kernels = sum_work(*device, {Work::kernel}); kernels.count > 0) {
    finding.evidence = ShortKernels{.each_ms = ratio(kernels.total_ns, kernels.count) / kMillisecond,
                                    .period_ms = ratio(device->timed->span_ns, kernels.count) / kMillisecond};
  }
  if (!facts.loop) return {finding};
  if (!facts.loop->has_compiled())
    finding.fixes = {untested_fix(facts, Setting::compile, kOn), untested_fix(facts, Setting::cuda_graphs, kOn)};
  if (facts.loop->setting("fused_optimizer") == "false")
    finding.fixes.push_back(untested_fix(facts, Setting::optimizer, "fused"));
  return {finding};
}

Findings find_transfer(const Facts& facts) {
  const DeviceView* device = timeline_to_judge(facts);
  const double share = device != nullptr ? device->shares.transfer + device->shares.idle_for(Idle::transfer) : 0;
  if (device == nullptr || share < 0.15) return {};
  Finding finding = on_gpu(*device, Cause::transfer, share);
  const WorkTotals copies = sum_work(*device, {Work::upload, Work::download});
  const double pageable = ratio(sum_work(*device, {Work::upload, Work::download}, "Pageable").bytes, copies.bytes);
  if (copies.bytes > 0) {
    finding.evidence = Copies{.each_mib = mib_of_bytes(copies.bytes / copies.count),
                              .gb_per_s = ratio(copies.bytes, copies.total_ns),
                              .pageable_share = pageable};
  }
  if (facts.loop && (copies.bytes == 0 || pageable >= 0.5))
    finding.fixes = {untested_fix(facts, Setting::pin_memory, kOn)};
  return {finding};
}

}  // namespace stallwatch
