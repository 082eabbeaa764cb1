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

std::vector<Fix> fixes_for_small_kernels(const Facts& facts) {
  std::vector<Fix> fixes;
  if (!facts.loop && (!facts.measured.profile || facts.measured.profile->source == TraceSource::kernels)) return fixes;
  const bool has_graphs =
      std::ranges::any_of(facts.whole.work, [](const WorkTotals& row) { return row.call.contains("GraphLaunch"); }) ||
      find_value(facts.measured.run.settings, "cuda_graphs") == "true";
  const bool is_compiled =
      (facts.loop && facts.loop->has_compiled()) ||
      std::ranges::any_of(facts.whole.work, [](const WorkTotals& row) { return row.name.starts_with("triton_"); });
  if (!is_compiled) fixes.push_back(untested_fix(facts, Setting::compile, kOn));
  if (!has_graphs && (!is_compiled || facts.measured.profile))
    fixes.push_back(untested_fix(facts, Setting::cuda_graphs, kOn));
  if (may_fuse_optimizer(facts)) fixes.push_back(untested_fix(facts, Setting::optimizer, "fused"));
  return fixes;
}

}  // namespace

bool may_fuse_optimizer(const Facts& facts) {
  if (!facts.loop || has_a_recorder(facts.run)) return facts.loop && facts.loop->setting("fused_optimizer") == "false";
  const auto is_adam = [](const RangeTotals& range) { return range.name.starts_with("Optimizer.step#Adam"); };
  const auto is_fused = [](const WorkTotals& row) { return row.inside.starts_with("aten::_fused_"); };
  return std::ranges::any_of(facts.whole.ranges, is_adam) && std::ranges::none_of(facts.whole.work, is_fused);
}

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
  // A copy from pageable memory is such a wait too.
  if (facts.run.profile && facts.run.profile->facts.pageable_upload_ns > 0)
    finding.fixes.push_back(untested_fix(facts, Setting::pin_memory, kOn));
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
  finding.fixes = fixes_for_small_kernels(facts);
  return {finding};
}

Findings find_kernel_gaps(const Facts& facts) {
  const DeviceView* device = timeline_to_judge(facts);
  if (device == nullptr || !device->timed || device->shares.idle_for(Idle::queued) < 0.15) return {};
  const WorkTotals all =
      sum_work(*device, {Work::kernel, Work::communication, Work::copy, Work::fill, Work::upload, Work::download});
  const KernelGaps gaps{.kernel_ms = ratio(all.total_ns, all.count) / kMillisecond,
                        .gap_ms = ratio(device->timed->idle_ns[index_of(Idle::queued)], all.count) / kMillisecond};
  Finding finding = on_gpu(*device, Cause::kernel_gaps, device->shares.idle_for(Idle::queued), gaps);
  if (gaps.is_scheduling()) finding.fixes = fixes_for_small_kernels(facts);
  return {finding};
}

Findings find_tiny_kernels(const Facts& facts) {
  constexpr double kMostlyEmpty = 0.3;
  if (!facts.device || facts.device->shares.busy < 0.75 || facts.device->shares.exposed_communication > 0.15) return {};
  const DeviceView& device = *facts.device;
  for (const GpuTotals& gpu : device.totals.gpus) {
    const Figure utilization = gpu.own_utilization_pct();
    const Figure active = mean_of(gpu.sm_active);
    // A collective that waits for another rank also keeps few SMs active.
    if (!utilization || !active || *utilization < 75 || device.totals.gpus.size() > 1 || !device.others.empty())
      continue;
    const double filled = *active / 10 / *utilization;
    if (filled >= kMostlyEmpty) continue;
    Finding finding = on_gpu(device, Cause::tiny_kernels, device.shares.busy * (1 - filled),
                             TinyKernels{.utilization = *utilization / 100, .sm_active = *active / 1000});
    finding.fixes = fixes_for_small_kernels(facts);
    return {finding};
  }
  return {};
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
  if ((facts.loop || facts.measured.profile) && (copies.bytes == 0 || pageable >= 0.5))
    finding.fixes = {untested_fix(facts, Setting::pin_memory, kOn)};
  return {finding};
}

}  // namespace stallwatch
