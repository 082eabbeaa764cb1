#include "view/resources.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include <map>
#include "base/text.hpp"

namespace stallwatch {
namespace {

std::string change(double mib) { return (mib >= 0 ? "+" : "") + format_mebibytes(std::round(mib)); }

std::string shorten(const WorkReport& kernel) {
  const bool has_a_signature = kernel.work == Work::kernel || kernel.work == Work::communication;
  return has_a_signature ? shorten_kernel(kernel.name) : kernel.name;
}

std::string describe_gpu(const GpuReport& gpu) {
  std::vector<std::string> parts;
  if (gpu.busy_share) parts.push_back("busy " + format_percent(*gpu.busy_share) + " in all");
  if (gpu.sm_active_pct) parts.push_back(std::format("SMs {:.0f}%", *gpu.sm_active_pct));
  if (gpu.peak_vram_mib) {
    parts.push_back(format_mebibytes(*gpu.peak_vram_mib) +
                    (gpu.total_vram_mib ? " of " + format_mebibytes(*gpu.total_vram_mib) : "") +
                    (gpu.vram_scope == VramScope::device_wide ? " (device-wide)" : ""));
  }
  if (gpu.communication_share > 0.0) parts.push_back("in collectives " + format_percent(*gpu.communication_share));
  if (gpu.power_w) parts.push_back(std::format("{:.0f} W", *gpu.power_w));
  if (gpu.name) parts.push_back(*gpu.name);
  return std::format("{}{}: {}", gpu.index, gpu.rank ? std::format(" (rank {})", *gpu.rank) : "", join(parts, ", "));
}

}  // namespace

std::string shorten_kernel(const std::string& signature) {
  std::string_view name = signature;
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  if (const std::size_t at = name.find(kAnonymous); at < name.find('<')) name.remove_prefix(at + kAnonymous.size());
  name = name.substr(0, name.find_first_of("<("));
  name.remove_prefix(name.find_last_of(": ") + 1);
  return name.empty() ? signature : std::string(name);
}

std::string describe_memory(const MemoryReport& memory) {
  std::vector<std::string> parts;
  if (memory.peak_rss_mib) parts.push_back("peak RSS " + format_mebibytes(*memory.peak_rss_mib));
  if (memory.peak_pss_mib && *memory.peak_pss_mib < 0.9 * memory.peak_rss_mib.value_or(0) &&
      memory.processes.size() > 1)
    parts.push_back("PSS " + format_mebibytes(*memory.peak_pss_mib));
  if (memory.limit_mib) parts.push_back("limit " + format_mebibytes(*memory.limit_mib));
  if (memory.peak_shm_mib && *memory.peak_shm_mib > memory.shm_size_mib.value_or(0) / 2)
    parts.push_back(
        std::format("/dev/shm {} full", format_percent(*memory.peak_shm_mib / memory.shm_size_mib.value_or(1))));
  if (memory.torch_peak_allocated_mib && memory.torch_peak_reserved_mib) {
    parts.push_back(std::format("torch allocated {} of {} reserved", format_mebibytes(*memory.torch_peak_allocated_mib),
                                format_mebibytes(*memory.torch_peak_reserved_mib)));
  }
  return join(parts, ", ");
}

std::string describe_regions(const MemoryReport& memory) {
  std::vector<std::string> parts;
  for (const RegionReport& region : memory.regions | std::views::take(8)) {
    parts.push_back(std::format("{} RAM {} (peak {}){}", region.name, change(region.ram_delta_mib),
                                format_mebibytes(region.ram_peak_mib),
                                region.vram_delta_mib ? ", VRAM " + change(*region.vram_delta_mib) : ""));
  }
  return join(parts, "; ");
}

std::string name_memory(const MemoryTotals& row) {
  if (row.kind == MemoryKind::ram) return "RAM";
  if (row.kind == MemoryKind::shm) return "/dev/shm";
  if (row.kind != MemoryKind::vram && row.rank != kNoRank) return std::format("VRAM of rank {}", row.rank);
  if (row.pid != 0) return std::format("VRAM of pid {}", row.pid);
  return row.kind == MemoryKind::vram ? "Device-wide VRAM" : "VRAM";
}

std::string describe_last_moments(const MemoryReport& memory) {
  if (!memory.exhaustion) return "";
  constexpr std::size_t kMostShown = 3;
  std::vector<std::string> parts;
  for (const MemoryMoment& moment :
       memory.exhaustion->last_moments | std::views::reverse | std::views::take(kMostShown) | std::views::reverse)
    parts.push_back(format_mebibytes(moment.used_mib) + " at " + format_duration(moment.time_s));
  return join(parts, ", ");
}

Lines describe_gpus(const std::vector<GpuReport>& gpus) {
  Lines lines;
  if (gpus.empty() || !gpus.front().is_surely_ours) return lines;
  if (gpus.size() <= 2) {
    for (const GpuReport& gpu : gpus) lines.push_back(describe_gpu(gpu));
    return lines;
  }
  const auto [least, most] = std::ranges::minmax_element(gpus, {}, &GpuReport::busy_share);
  return {describe_gpu(*most), std::format("least busy of {} is {}", gpus.size(), describe_gpu(*least))};
}

Lines describe_ranges(const Report& report, bool wants_all) {
  constexpr std::size_t kMostShown = 3;
  const auto each = [](const RangeReport& range) {
    return format_milliseconds(range.total_ms / static_cast<double>(range.count));
  };
  std::map<std::pair<std::string_view, std::string_view>, const RangeReport*> device_sides;
  for (const RangeReport& side : report.ranges) {
    if (side.device != kHost) device_sides.try_emplace({side.name, side.domain}, &side);
  }
  Lines lines;
  for (const RangeReport& host : report.ranges) {
    if (lines.size() == kMostShown && !wants_all) break;
    if (host.device != kHost || host.domain == kDeviceWaits || host.name == "ProfilerStep") continue;
    if (host.domain == "CCCL" && !wants_all) continue;  // CUDA's own sorts and scans mark these.
    const auto device = device_sides.find({host.name, host.domain});
    if (!wants_all && device == device_sides.end() && !std::ranges::contains(report.quality.hooks, "nvtx")) continue;
    lines.push_back(std::format("{} on the host{} ×{} {}", each(host),
                                device != device_sides.end() ? ", " + each(*device->second) + " on the GPU" : "",
                                host.count, host.name));
  }
  return lines;
}

Lines describe_kernels(const std::vector<WorkReport>& kernels, std::size_t width) {
  constexpr std::size_t kMostShown = 3;
  Lines lines;
  for (const WorkReport& kernel : kernels | std::views::take(kMostShown)) {
    const std::string text = std::format("{} ×{} {}{}", format_percent(kernel.share), kernel.count, shorten(kernel),
                                         kernel.inside.empty() ? "" : " in " + kernel.inside);
    lines.push_back(fit(text, std::min(width, display_width(printable(text)))));
  }
  return lines;
}

}  // namespace stallwatch
