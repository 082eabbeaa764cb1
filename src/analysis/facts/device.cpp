#include "analysis/facts/device.hpp"

#include <algorithm>

#include "analysis/facts/parts.hpp"
#include "analysis/facts/steady.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

bool is_traced(const DeviceTotals& device) { return device.timing == Timing::trace; }

// A device's records come late, so those up to the end of the run count.
Totals sum_devices(const DeviceRecords& records) {
  std::span<const Totals> late(records.steady.data(), std::to_address(records.run.intervals.end()));
  Totals totals = sum_of(records.steady);
  const auto has_window = [](const Totals& interval) { return std::ranges::any_of(interval.devices, is_traced); };
  // The first window holds the loading of the model.
  const auto first = std::ranges::find_if(records.run.intervals, has_window);
  const bool drops_first = std::ranges::count_if(late, has_window) > 1 && !records.run.is_excerpt &&
                           records.run.start.source != Source::trace;
  Totals devices;
  for (const Totals& interval : late) {
    Totals rows{.devices = interval.devices, .work = interval.work};
    if (drops_first && &interval == std::to_address(first)) {
      std::erase_if(rows.devices, is_traced);
      rows.work.clear();
    }
    add_rows(devices, rows);
  }
  totals.devices = std::move(devices.devices);
  totals.work = std::move(devices.work);
  if (totals.gpus.empty()) totals.gpus = records.whole.gpus;
  return totals;
}

// A trace sees more than events do, but only of steps that fit in its windows.
Timing choose_timing(const DeviceRecords& records, const Totals& totals) {
  constexpr double kLongestStepMs = 250;
  if (std::ranges::all_of(totals.devices, is_traced)) return Timing::trace;
  const auto traced = std::ranges::find_if(totals.devices, is_traced);
  const bool is_of_training = traced != totals.devices.end() && traced->span_ns >= kShortestJudged &&
                              traced->phase_ns[index_of(Phase::startup)] == 0;
  const bool steps_fit =
      records.loop != nullptr && ms_per_step(records.loop->first(), warm_s(records.loop->first())) < kLongestStepMs;
  return is_of_training && steps_fit ? Timing::trace : Timing::events;
}

// The others wait in their collectives for the one that is idle or slow.
double lateness(const DeviceShares& shares) {
  return 1 - shares.busy - shares.idle_for(Idle::exchange) - shares.exposed_communication;
}

bool view_timed(DeviceView& view, const DeviceRecords& records) {
  const Timing timing = choose_timing(records, view.totals);
  const bool is_imported = records.run.start.source == Source::trace;
  Nanos most_busy = 0;
  for (const DeviceTotals& device : view.totals.devices)
    most_busy = std::max(most_busy, device.timing == timing ? device.busy_ns : 0);
  // Events time only a sample of short steps, which stands for many times its own length.
  constexpr Nanos kLengthForEachTimed = 20;
  const auto judged_ns = [&](const DeviceTotals& device) {
    return timing == Timing::events
               ? std::min(kLengthForEachTimed * device.span_ns, std::max(view.totals.covered_ns, device.span_ns))
               : device.span_ns;
  };
  std::vector<std::pair<const DeviceTotals*, DeviceShares>> devices;
  for (const DeviceTotals& device : view.totals.devices) {
    const bool is_a_bystander = device.rank == kNoRank && device.busy_ns < most_busy;
    if (device.timing == timing && !is_a_bystander && judged_ns(device) >= (is_imported ? 1 : kShortestJudged))
      devices.emplace_back(&device, shares_of(device, find_gpu(view.totals, device.uuid)));
  }
  if (devices.empty()) return false;
  const auto latest = std::ranges::max_element(devices, {}, [](const auto& each) { return lateness(each.second); });
  view.timed = *latest->first;
  view.shares = latest->second;
  view.rank = view.timed->rank;
  for (const auto& [device, shares] : devices) {
    if (device->rank != view.rank) view.others.push_back(shares);
  }
  const GpuTotals* gpu = find_gpu(view.totals, view.timed->uuid);
  const bool is_checked = timing == Timing::trace || (gpu != nullptr && gpu->own_utilization_pct()) ||
                          view.shares.idle_for(Idle::launch) + view.shares.idle_for(Idle::sync) < 0.1;
  view.is_sure = is_checked && judged_ns(*view.timed) >= (is_imported ? kShortestJudged : kSecond / 2);
  if (is_imported) view.length_s = seconds(view.timed->span_ns);
  return true;
}

bool view_utilization(DeviceView& view) {
  const auto gpu = std::ranges::max_element(view.totals.gpus, {}, &GpuTotals::own_utilization_pct);
  if (gpu == view.totals.gpus.end() || !gpu->own_utilization_pct() ||
      gpu->utilization_pct[0] * kMillisecond < kShortestJudged)
    return false;
  view.shares.busy = gpu->own_utilization_pct().value_or(0) / 100;
  // In a container a neighbour's work cannot be ruled out.
  view.is_sure = gpu->utilization_pct[0] * kMillisecond >= kSecond && view.shares.busy >= kSaturated &&
                 gpu->scope == VramScope::per_process;
  return true;
}

}  // namespace

const GpuTotals* find_gpu(const Totals& totals, const std::string& uuid) {
  const auto gpu = std::ranges::find(totals.gpus, uuid, &GpuTotals::uuid);
  return gpu != totals.gpus.end() ? &*gpu : nullptr;
}

DeviceShares shares_of(const DeviceTotals& device, const GpuTotals* gpu) {
  DeviceShares shares{.busy = ratio(device.busy_ns, device.span_ns),
                      .exposed_communication = ratio(device.communication_ns - device.overlap_ns, device.span_ns),
                      .transfer = ratio(device.transfer_ns, device.span_ns)};
  std::ranges::transform(device.idle_ns, shares.idle.begin(), [&](Nanos time) { return ratio(time, device.span_ns); });
  const auto utilization = gpu != nullptr && !is_traced(device) ? gpu->own_utilization_pct() : std::nullopt;
  // The driver's figure is a mean over the last sixth of a second or more, in whole percent.
  constexpr double kDriversError = 0.05;
  if (!utilization || *utilization / 100 < shares.busy + kDriversError) return shares;
  double overstated = (*utilization / 100) - shares.busy;
  shares.busy = *utilization / 100;
  shares.is_the_drivers = true;
  for (const Idle doubtful : {Idle::launch, Idle::sync, Idle::host, Idle::input, Idle::exchange, Idle::pause}) {
    double& idle = shares.idle[index_of(doubtful)];
    const double taken = std::min(overstated, idle);
    idle -= taken;
    overstated -= taken;
  }
  return shares;
}

std::span<const Totals> device_part(std::span<const Totals> intervals) {
  const auto has_work = [](const Totals& interval) {
    return std::ranges::any_of(interval.stages, [](const StageTotals& stage) { return stage.device_wait_ns > 0; }) ||
           std::ranges::any_of(interval.gpus, [](const GpuTotals& gpu) { return gpu.own_utilization_pct() > 0.0; });
  };
  const auto first = std::ranges::find_if(intervals, has_work);
  if (first == intervals.end()) return intervals;
  std::span<const Totals> part(first, std::ranges::find_last_if(intervals, has_work).begin() + 1);
  if (part.size() >= 5) part = part.subspan(1, part.size() - 2);
  const Nanos after_imports = intervals.back().end_ns - intervals.front().begin_ns - time_in_imports(sum_of(intervals));
  return 3 * (part.back().end_ns - part.front().begin_ns) >= after_imports ? part : intervals;
}

std::optional<DeviceView> view_devices(const DeviceRecords& records) {
  if (records.steady.empty() || (records.whole.devices.empty() && records.whole.gpus.empty())) return std::nullopt;
  DeviceView view{.totals = sum_devices(records)};
  view.length_s = records.loop != nullptr ? warm_s(records.loop->first()) : seconds(view.totals.covered_ns);
  if (!view_timed(view, records) && !view_utilization(view)) return std::nullopt;
  return view;
}

}  // namespace stallwatch
