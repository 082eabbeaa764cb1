#include "record/gpu_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr Nanos kIntervalPerQueryTime = 500;
// A real driver takes milliseconds to answer, and a short run still needs enough readings for a mean and a trend.
constexpr Nanos kFewestReadings = 40;
constexpr Nanos kLongestQueryInterval = 5 * kSecond;
constexpr Nanos kQueryTimeout = 20 * kSecond;

bool is_unused(const GpuMemory& memory) { return memory.processes && memory.processes->empty(); }

// Returns whether processes outside the job use the GPU. If the driver lists host pids, as it does in a container, only
// the process counts can be compared.
bool has_other_processes(const GpuMemory& memory, const std::vector<int>& pids) {
  if (!memory.processes) return false;
  if (!memory.lists(pids)) return memory.processes->size() > pids.size();
  return std::ranges::any_of(*memory.processes,
                             [&](const GpuProcess& each) { return !std::ranges::contains(pids, each.pid); });
}

void add_load(GpuTotals& row, const GpuLoad& load, std::int64_t milliseconds) {
  // An idle GPU lowers its clock, which is not throttling, so clocks are weighted by busy time.
  const std::int64_t at_work = milliseconds * load.utilization_pct.value_or(100) / 100;
  const auto share_of = [&](bool reason) { return load.knows_throttling ? weighted(reason ? 1 : 0, at_work) : Mean{}; };
  row.utilization_pct = weighted(load.utilization_pct, milliseconds);
  row.power_mw = weighted(load.power_mw, milliseconds);
  row.clock_mhz = weighted(load.clock_mhz, at_work);
  if (load.is_power_capped || load.is_too_hot || load.is_slowed_by_hardware) row.throttled_clock_mhz = row.clock_mhz;
  row.power_capped = share_of(load.is_power_capped);
  row.too_hot = share_of(load.is_too_hot);
  row.slowed_by_hardware = share_of(load.is_slowed_by_hardware);
  row.power_limit_mw = load.power_limit_mw;
  row.max_clock_mhz = load.max_clock_mhz;
  row.highest_temperature_c = load.temperature_c;
}

void add_activity(GpuTotals& row, const GpuActivity& activity, std::int64_t milliseconds) {
  const auto mean = [&](std::optional<double> percent) {
    return weighted(percent.transform([](double value) -> std::int64_t { return std::llround(10 * value); }),
                    milliseconds);
  };
  row.sm_active = mean(activity.sm_active);
  row.occupancy = mean(activity.occupancy);
  row.tensor_active = mean(activity.tensor_active);
  row.memory_bandwidth = mean(activity.memory_bandwidth);
}

}  // namespace

GpuSampler::GpuSampler(const Proc& proc, const JobTree& tree, Journal& journal)
    : proc_(proc), tree_(tree), journal_(journal), has_failed_(!Nvml::is_installed()) {
  if (has_failed_)
    journal_.note(0, NoteKind::info, "there is no NVIDIA driver, so no GPU is measured (see stallwatch doctor)");
}

GpuSampler::Reading GpuSampler::read(const Nvml& nvml, const Gpu& gpu, const History& before) {
  constexpr Nanos kLeastBetweenCounters = 150 * kMillisecond;
  Reading reading{.gpu = gpu, .memory = nvml.memory(gpu)};
  // WSL2 and some sandboxes list no process on a busy GPU. The utilization lags, so one that has just left is no sign.
  const bool hides_processes = is_unused(reading.memory) &&
                               (before.hides_processes || (before.counted_at == 0 && nvml.utilization_pct(gpu) > 20));
  if (hides_processes) reading.memory.processes.reset();
  if (is_unused(reading.memory)) return reading;
  reading.load = nvml.load(gpu);
  reading.history = before;
  reading.history.hides_processes = hides_processes;
  reading.history.energy_mj = reading.load.energy_mj;
  if (before.energy_mj && reading.load.energy_mj >= before.energy_mj)
    reading.used_mj = reading.load.energy_mj.value_or(0) - *before.energy_mj;
  const Nanos now = monotonic_now();
  if (now - before.counted_at < kLeastBetweenCounters) return reading;
  reading.history.counters = nvml.sample_counters(gpu);
  reading.history.counted_at = now;
  if (before.counters && reading.history.counters)
    reading.activity = nvml.activity(before.counters, reading.history.counters);
  reading.activity_ns = now - before.counted_at;
  return reading;
}

void GpuSampler::start_query(Nanos now) {
  queried_at_ = now;
  query_.start([nvml = nvml_, histories = histories_] {
    Round round{.nvml = nvml ? nvml : std::make_shared<const Nvml>()};
    for (const Gpu& gpu : round.nvml->gpus())
      round.readings.push_back(
          read(*round.nvml, gpu, histories.contains(gpu.uuid) ? histories.at(gpu.uuid) : History{}));
    return round;
  });
}

// In a container, the driver reports host pids that match none of the job's, so ownership has to be inferred.
bool GpuSampler::may_be_ours(const Reading& reading) const {
  if (has_found_own_pid_ || !journal_.devices.claims().empty() ||
      !std::ranges::contains(visible_, reading.gpu.uuid, &Gpu::uuid))
    return false;
  const auto& listed = reading.memory.processes;
  return !listed || std::ranges::any_of(*listed, [&](const GpuProcess& each) {
    // A host pid can collide with a local one. It is taken as local only if that process is another user's or uses
    // CUDA.
    return !proc_.stat(each.pid) ||
           (proc_.has_loaded(each.pid, "[stack]") && !proc_.has_loaded(each.pid, "libcuda.so"));
  });
}

bool GpuSampler::has_loaded_cuda(Nanos now) {
  if (has_cuda_ || now < cuda_checked_at_ + std::min(cuda_checked_at_ / 4, 60 * kSecond)) return has_cuda_;
  cuda_checked_at_ = now;
  return has_cuda_ = std::ranges::any_of(tree_.processes | std::views::keys,
                                         [&](int pid) { return proc_.has_loaded(pid, "libcuda.so"); });
}

void GpuSampler::add_row(const Reading& reading, GpuTotals row, const std::vector<int>& pids, Nanos now) {
  const Gpu& gpu = reading.gpu;
  const GpuMemory& memory = reading.memory;
  const GpuLoad& load = reading.load;
  const auto own = memory.held_by(pids);
  const auto vram = own ? own : memory.used_bytes;
  const auto kib = [](std::int64_t bytes) { return bytes >> 10; };
  row.scope = own ? VramScope::per_process : vram ? VramScope::device_wide : VramScope::none;
  row.peak_vram_kib = vram.transform(kib);
  row.total_vram_kib = memory.total_bytes.transform(kib);
  const int largest = own ? std::ranges::max(pids, {}, [&](int pid) { return memory.held_by({pid}); }) : 0;
  if (own) row.rank = journal_.summarizer.rank_of(largest);
  const std::int64_t milliseconds = (now - recorded_at_) / kMillisecond;
  add_load(row, load, milliseconds);
  add_activity(row, reading.activity, reading.activity_ns / kMillisecond);
  row.energy_mj = reading.used_mj;
  const bool is_shared = has_other_processes(memory, pids);
  row.shared = weighted(is_shared ? 1 : 0, milliseconds);
  Totals rows{.gpus = {row}};
  if (row.is_surely_ours != 0) {
    if (memory.free_bytes) journal_.free_vram[row.rank] = *memory.free_bytes;
    if (is_shared)
      journal_.note(now, NoteKind::unseen,
                    std::format("the job's own utilization of GPU {}, which other processes use too", gpu.index));
    if (vram && (own || !is_shared)) {
      MemoryTotals& pool = rows.memory.emplace_back(MemoryTotals::of(MemoryKind::vram, *vram, memory.free_bytes));
      pool.name = gpu.uuid;
      pool.pid = largest;
    }
  }
  journal_.add_rows(rows);

  std::vector<std::string> unknown;
  for (const auto& [is_known, name] : {std::pair{load.utilization_pct.has_value(), "utilization"},
                                       {vram.has_value(), "memory"},
                                       {load.power_mw.has_value(), "power"},
                                       {load.clock_mhz.has_value(), "clock"},
                                       {load.knows_throttling, "throttling"}}) {
    if (!is_known) unknown.emplace_back(name);
  }
  if (!unknown.empty())
    journal_.note(now, NoteKind::unseen,
                  std::format("the driver does not report a GPU's {} (see stallwatch doctor)", join(unknown, ", ")));
}

void GpuSampler::record(const Round& round, Nanos now) {
  const auto pids = tree_.processes | std::views::keys | std::ranges::to<std::vector>();
  if (pids.empty()) return;
  if (!std::exchange(nvml_, round.nvml)) {
    visible_ = visible_gpus(nvml_->gpus(), proc_.variable(pids.front(), "CUDA_VISIBLE_DEVICES"));
    journal_.note(now, NoteKind::version, "nvidia_driver " + nvml_->driver_version());
    recorded_at_ = queried_at_;
  }
  has_found_own_pid_ = has_found_own_pid_ || std::ranges::any_of(round.readings, [&](const Reading& each) {
                         return each.memory.lists(pids);
                       });
  const auto unused = std::ranges::count_if(round.readings, [&](const Reading& each) {
    return is_unused(each.memory) && std::ranges::contains(visible_, each.gpu.uuid, &Gpu::uuid);
  });
  const auto doubtful = round.readings | std::views::filter([&](const Reading& each) { return may_be_ours(each); }) |
                        std::views::transform([](const Reading& each) { return each.gpu.uuid; }) |
                        std::ranges::to<std::vector>();
  for (const Reading& reading : round.readings) {
    if (is_unused(reading.memory)) were_unused_.insert(reading.gpu.uuid);
    histories_[reading.gpu.uuid] = reading.history;
    const bool is_the_only_choice =
        doubtful.size() == 1 && (visible_.size() == 1 || were_unused_.contains(reading.gpu.uuid));
    const auto claim = journal_.devices.claims().find(reading.gpu.uuid);
    const bool is_claimed =
        claim != journal_.devices.claims().end() && !is_unused(reading.memory) && !has_found_own_pid_;
    const bool is_known = is_claimed || reading.memory.lists(pids);
    if (!is_known && !std::ranges::contains(doubtful, reading.gpu.uuid)) continue;
    add_row(reading,
            {.uuid = reading.gpu.uuid,
             .name = reading.gpu.name,
             .index = reading.gpu.index,
             .rank = is_claimed ? claim->second.rank : kNoRank,
             .is_surely_ours = is_known || (is_the_only_choice && has_loaded_cuda(now)) ? 1 : 0,
             .unused_gpus = unused},
            pids, now);
  }
  recorded_at_ = now;
}

void GpuSampler::sample(Nanos now, bool is_last) {
  if (has_failed_) return;
  // The first query includes the cost of opening the driver, so that cost does not set the interval.
  const Nanos interval =
      recorded_at_ == 0
          ? 0
          : std::min({kIntervalPerQueryTime * query_.cost(), now / kFewestReadings, kLongestQueryInterval});
  if (!query_.is_running() && !is_last && now - queried_at_ >= interval) start_query(now);
  try {
    if (const auto round = query_.take()) record(*round, now);
    if (query_.is_running() && now - queried_at_ > (is_last ? kSecond : kQueryTimeout))
      journal_.note(now, NoteKind::unseen,
                    "the GPUs, for a while: their driver was slow to answer (see stallwatch doctor)");
  } catch (const Error& error) {
    has_failed_ = true;
    journal_.note(now, NoteKind::unseen, std::string("the GPUs: ") + error.what());
  }
}

}  // namespace stallwatch
