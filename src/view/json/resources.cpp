// Cores, memory and GPUs.
#include "view/resources.hpp"
#include "analysis/units.hpp"
#include "view/json/parts.hpp"

namespace stallwatch {

Json json(const Resources& resources) {
  return {{"cores", json(resources.cores)},
          {"cores_used", json(resources.cores_used)},
          {"quota_cores", json(resources.quota_cores)},
          {"throttled_share", json(resources.throttled_share)},
          {"disk_read_mib", json(resources.disk_read_mib)},
          {"disk_written_mib", json(resources.disk_written_mib)}};
}

Json json(VramScope scope) { return scope == VramScope::none ? Json() : Json(name_of(scope)); }

Json json(const RegionReport& region) {
  return {{"name", json(region.name)},
          {"count", json(region.count)},
          {"ram_delta_mib", json(region.ram_delta_mib)},
          {"ram_peak_mib", json(region.ram_peak_mib)},
          {"vram_delta_mib", json(region.vram_delta_mib)},
          {"vram_peak_mib", json(region.vram_peak_mib)},
          {"vram_scope", json(region.vram_scope)}};
}

Json json(const ProcessReport& process) {
  return {{"name", json(process.name)},
          {"rank", json(process.rank)},
          {"pid", json(process.pid)},
          {"processes", json(process.processes)},
          {"peak_mib", json(process.peak_mib)}};
}

Json json(const MemoryMoment& moment) {
  return {{"time_s", json(moment.time_s)},
          {"used_mib", json(moment.used_mib)},
          {"room_mib", json(moment.room_mib)},
          {"step", json(moment.step)}};
}

Json json(const MemoryReport& memory) {
  const auto& growth = memory.growth;
  return {{"peak_rss_mib", json(memory.peak_rss_mib)},
          {"peak_pss_mib", json(memory.peak_pss_mib)},
          {"limit_mib", json(memory.limit_mib)},
          {"growth_mib_per_hour", growth                  ? json(growth->mib_per_s * kHour)
                                  : memory.is_trend_known ? json(0.0)
                                                          : Json()},
          {"growth_mib_per_step", growth ? json(growth->mib_per_step) : Json()},
          {"full_in_s", growth ? json(growth->full_in_s) : Json()},
          {"growing", growth ? json(name_memory(growth->last)) : Json()},
          {"peak_shm_mib", json(memory.peak_shm_mib)},
          {"shm_size_mib", json(memory.shm_size_mib)},
          {"torch_peak_allocated_mib", json(memory.torch_peak_allocated_mib)},
          {"torch_peak_reserved_mib", json(memory.torch_peak_reserved_mib)},
          {"processes", json(memory.processes)},
          {"regions", json(memory.regions)},
          {"last_moments", memory.exhaustion ? json(memory.exhaustion->last_moments) : Json::array()}};
}

Json json(const GpuReport& gpu) {
  Json idle_for;
  for (std::size_t why = 0; gpu.idle_for && why < kIdles; ++why) idle_for[kIdleNames[why]] = json((*gpu.idle_for)[why]);
  Json throttled;
  for (const Part& reason : gpu.throttled.value_or(std::vector<Part>{})) throttled[reason.name] = json(reason.share);
  return {{"index", json(gpu.index)},
          {"uuid", json(gpu.uuid)},
          {"name", json(gpu.name)},
          {"rank", json(gpu.rank)},
          {"is_surely_ours", json(gpu.is_surely_ours)},
          {"source", json(gpu.source)},
          {"span_ms", json(gpu.span_ms)},
          {"kernels", json(gpu.kernels)},
          {"kernel_ms", json(gpu.kernel_ms)},
          {"busy_share", json(gpu.busy_share)},
          {"compute_share", json(gpu.compute_share)},
          {"communication_share", json(gpu.communication_share)},
          {"idle_share", json(gpu.idle_share)},
          {"overlap_share", json(gpu.overlap_share)},
          {"overlap_pct", json(gpu.overlap_pct)},
          {"idle_for", idle_for},
          {"peak_vram_mib", json(gpu.peak_vram_mib)},
          {"total_vram_mib", json(gpu.total_vram_mib)},
          {"vram_scope", json(gpu.vram_scope)},
          {"utilization_pct", json(gpu.utilization_pct)},
          {"power_w", json(gpu.power_w)},
          {"power_limit_w", json(gpu.power_limit_w)},
          {"clock_mhz", json(gpu.clock_mhz)},
          {"max_clock_mhz", json(gpu.max_clock_mhz)},
          {"highest_temperature_c", json(gpu.highest_temperature_c)},
          {"sm_active_pct", json(gpu.sm_active_pct)},
          {"occupancy_pct", json(gpu.occupancy_pct)},
          {"tensor_active_pct", json(gpu.tensor_active_pct)},
          {"memory_bandwidth_pct", json(gpu.memory_bandwidth_pct)},
          {"energy_wh", json(gpu.energy_wh)},
          {"throttled", throttled}};
}

Json json(const WorkReport& work) {
  constexpr std::array kKinds{"kernel", "upload", "download", "copy", "fill", "communication"};
  const auto kind = static_cast<std::size_t>(work.work);
  return {{"name", json(work.name)},         {"kind", kind < kKinds.size() ? Json(kKinds[kind]) : Json()},
          {"count", json(work.count)},       {"total_ms", json(work.total_ms)},
          {"share", json(work.share)},       {"bytes", work.bytes > 0 ? json(work.bytes) : Json()},
          {"call", unless_empty(work.call)}, {"inside", unless_empty(work.inside)}};
}

Json json(const ListedProcess& process) {
  return {{"pid", json(process.pid)},         {"name", json(process.name)},       {"user", json(process.user)},
          {"command", json(process.command)}, {"rss_mib", json(process.rss_mib)}, {"vram_mib", json(process.vram_mib)},
          {"gpus", json(process.gpus)}};
}

}  // namespace stallwatch
