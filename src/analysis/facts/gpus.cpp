#include "analysis/facts/gpus.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "analysis/facts/device.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

double milliseconds(Nanos time) { return ratio(time, kMillisecond); }
std::optional<std::string> known(const std::string& text) { return text.empty() ? std::nullopt : std::optional(text); }
std::optional<std::int64_t> known(std::int64_t rank) { return rank == kNoRank ? std::nullopt : std::optional(rank); }

GpuReport describe(const GpuTotals& gpu) {
  const auto thousandth = [](auto value) { return static_cast<double>(value) / 1000; };
  GpuReport report{.index = gpu.index,
                   .uuid = known(gpu.uuid),
                   .name = known(gpu.name),
                   .rank = known(gpu.rank),
                   .is_surely_ours = gpu.is_surely_ours != 0,
                   .peak_vram_mib = gpu.peak_vram_kib.transform(mib_of_kib),
                   .total_vram_mib = gpu.total_vram_kib.transform(mib_of_kib),
                   .vram_scope = gpu.scope,
                   .utilization_pct = mean_of(gpu.utilization_pct),
                   .power_w = mean_of(gpu.power_mw).transform(thousandth),
                   .power_limit_w = gpu.power_limit_mw.transform(thousandth),
                   .clock_mhz = mean_of(gpu.clock_mhz),
                   .max_clock_mhz = gpu.max_clock_mhz,
                   .highest_temperature_c = gpu.highest_temperature_c};
  const auto percent = [](const Mean& tenths) {
    return mean_of(tenths).transform([](double mean) { return mean / 10; });
  };
  report.sm_active_pct = percent(gpu.sm_active);
  report.occupancy_pct = percent(gpu.occupancy);
  report.tensor_active_pct = percent(gpu.tensor_active);
  report.memory_bandwidth_pct = percent(gpu.memory_bandwidth);
  report.energy_wh = gpu.energy_mj.transform([&](std::int64_t mj) { return thousandth(mj) / kHour; });
  if (report.utilization_pct) {
    report.source = "nvml";
    report.span_ms = gpu.utilization_pct[0];
    report.busy_share = *report.utilization_pct / 100;
    report.idle_share = 1 - *report.busy_share;
  }
  if (mean_of(gpu.too_hot)) {
    report.throttled = {{{"power_cap", mean_of(gpu.power_capped).value_or(0)},
                         {"thermal", mean_of(gpu.too_hot).value_or(0)},
                         {"hardware", mean_of(gpu.slowed_by_hardware).value_or(0)}}};
  }
  return report;
}

void add_timing(GpuReport& report, const DeviceTotals& device, const Totals& whole, const Totals& steady) {
  // The driver's figure for the whole run includes its start-up, so only that of the steady stretch is comparable.
  const DeviceShares shares = shares_of(device, find_gpu(steady, device.uuid));
  report.is_surely_ours = true;
  report.rank = known(device.rank);
  if (!report.name) report.name = known(device.name);
  report.source = device.timing == Timing::trace ? "trace" : shares.is_the_drivers ? "nvml" : "events";
  report.span_ms = milliseconds(device.span_ns);
  report.busy_share = shares.busy;
  report.idle_share = 1 - shares.busy;
  report.idle_for = shares.idle;
  if (device.timing != Timing::trace) return;
  report.compute_share = ratio(device.compute_ns, device.span_ns);
  report.communication_share = ratio(device.communication_ns, device.span_ns);
  report.overlap_share = ratio(device.overlap_ns, device.span_ns);
  if (device.communication_ns > 0) report.overlap_pct = 100 * ratio(device.overlap_ns, device.communication_ns);
  WorkTotals kernels;
  for (const WorkTotals& row : whole.work) {
    if (row.rank == device.rank && row.device == device.device &&
        (row.work == Work::kernel || row.work == Work::communication))
      merge(kernels, row);
  }
  report.kernels = kernels.count;
  report.kernel_ms = milliseconds(kernels.total_ns);
}

// A trace sees more than events do, unless the only window that was kept is of the start-up.
bool has_a_better_source(const Totals& whole, const DeviceTotals& device) {
  return std::ranges::any_of(whole.devices, [&](const DeviceTotals& other) {
    if (other.rank != device.rank || other.device != device.device || other.timing == device.timing ||
        other.span_ns <= 0)
      return false;
    const DeviceTotals& trace = device.timing == Timing::trace ? device : other;
    const DeviceTotals& events = device.timing == Timing::trace ? other : device;
    const bool missed_the_work = 10 * ratio(trace.busy_ns, trace.span_ns) < ratio(events.busy_ns, events.span_ns);
    return missed_the_work == (device.timing == Timing::trace);
  });
}

// One for each GPU, or for each rank on it.
std::vector<GpuReport> describe_gpus(const Totals& whole, const Totals& steady) {
  std::vector<GpuReport> gpus;
  for (const DeviceTotals& device : whole.devices) {
    if (device.span_ns <= 0 || has_a_better_source(whole, device)) continue;
    const GpuTotals* gpu = find_gpu(whole, device.uuid);
    gpus.push_back(gpu != nullptr ? describe(*gpu) : GpuReport{.index = device.device, .uuid = known(device.uuid)});
    add_timing(gpus.back(), device, whole, steady);
  }
  for (const GpuTotals& gpu : whole.gpus) {
    if (!std::ranges::contains(gpus, known(gpu.uuid), &GpuReport::uuid)) gpus.push_back(describe(gpu));
  }
  if (std::ranges::any_of(gpus, &GpuReport::is_surely_ours))
    std::erase_if(gpus, [](const GpuReport& gpu) { return !gpu.is_surely_ours; });
  std::ranges::stable_sort(gpus, {}, [](const GpuReport& gpu) { return std::tie(gpu.rank, gpu.index); });
  return gpus;
}

std::vector<WorkReport> find_top_kernels(const Totals& whole) {
  constexpr std::size_t kMostListed = 20;
  std::map<std::string_view, std::pair<WorkReport, Nanos>> by_name;
  Nanos all = 0;
  for (const WorkTotals& row : whole.work) {
    auto& [sum, longest] = by_name[row.name];
    sum.name = row.name;
    sum.work = row.work;
    sum.count += row.count;
    sum.total_ms += milliseconds(row.total_ns);
    sum.bytes += row.bytes;
    all += row.total_ns;
    if (row.total_ns < longest) continue;
    longest = row.total_ns;
    sum.call = row.call;
    sum.inside = row.inside;
  }
  auto kernels = by_name | std::views::values | std::views::keys | std::ranges::to<std::vector>();
  std::ranges::stable_sort(kernels, std::greater{}, &WorkReport::total_ms);
  kernels.resize(std::min(kernels.size(), kMostListed));
  for (WorkReport& kernel : kernels) kernel.share = ratio(kernel.total_ms, milliseconds(all));
  return kernels;
}

// Events are the better, since they follow whole steps.
std::optional<PhaseFigures> find_device_phases(const Totals& whole, std::int64_t rank) {
  const auto device = std::ranges::max_element(whole.devices, {}, [&](const DeviceTotals& each) {
    return std::tuple{std::max<std::int64_t>(each.rank, 0) == rank, each.timing, each.busy_ns};
  });
  if (device == whole.devices.end() || std::max<std::int64_t>(device->rank, 0) != rank) return std::nullopt;
  std::array<Nanos, kReportedPhases> times{};
  for (std::size_t phase = 0; phase < kPhases; ++phase)
    times[index_of(reported_as(static_cast<Phase>(phase)))] += device->phase_ns[phase];
  times[index_of(Phase::startup)] = 0;
  const Nanos all = std::ranges::fold_left(times, Nanos{0}, std::plus{});
  if (all <= 0) return std::nullopt;
  PhaseFigures shares;
  std::ranges::transform(times, shares.begin(), [&](Nanos time) { return ratio(time, all); });
  shares[index_of(Phase::startup)].reset();
  return shares;
}

}  // namespace

void add_gpus(Measurements& measured, const Totals& whole, const Totals& steady) {
  measured.gpus = describe_gpus(whole, steady);
  measured.kernels = find_top_kernels(whole);
  if (!measured.training || measured.training->by_rank.empty()) return;
  const RankReport& lead = measured.training->by_rank[measured.training->lead];
  auto& phases = measured.training->device_phases = find_device_phases(whole, lead.rank);
  if (phases && !lead.phases[index_of(Phase::input)]) (*phases)[index_of(Phase::input)].reset();
}

}  // namespace stallwatch
