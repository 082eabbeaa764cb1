#include "system/nvml.hpp"

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/error.hpp"
#include "base/library.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

template <class Function>
using Query = Imported<Function, NVML_ERROR_FUNCTION_NOT_FOUND>;

void* open_library() { return dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL); }

template <class Value = unsigned int>
std::optional<std::int64_t> query_number(const auto& query, auto... arguments) {
  Value value = 0;
  if (query(arguments..., &value) != NVML_SUCCESS) return std::nullopt;
  return static_cast<std::int64_t>(value);
}

std::string query_text(const auto& query, auto... arguments) {
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE> text{};
  return query(arguments..., text.data(), text.size() - 1) == NVML_SUCCESS ? text.data() : "";
}

const char* explain(nvmlReturn_t failure) {
  switch (failure) {
    case NVML_ERROR_DRIVER_NOT_LOADED:
      return "the NVIDIA driver is not loaded. Load it, or start the container with --gpus";
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH:
      return "the NVIDIA driver and its library have different versions. Restart the machine";
    case NVML_ERROR_NO_PERMISSION: return "permission denied by the NVIDIA driver. Grant access to /dev/nvidia*";
    case NVML_ERROR_FUNCTION_NOT_FOUND: return "the NVIDIA driver is too old. Install version 460 or later";
    default: return "the NVIDIA driver is not responding. Check nvidia-smi";
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): it declares the member
#define STALLWATCH_QUERY(member, function) \
  Query<decltype(function)> member { library, #function }
// NOLINTEND(bugprone-macro-parentheses)

struct Nvml::Functions {
  void* library = open_library();
  STALLWATCH_QUERY(init, nvmlInit_v2);
  STALLWATCH_QUERY(driver_version, nvmlSystemGetDriverVersion);
  STALLWATCH_QUERY(count, nvmlDeviceGetCount_v2);
  STALLWATCH_QUERY(handle, nvmlDeviceGetHandleByIndex_v2);
  STALLWATCH_QUERY(uuid, nvmlDeviceGetUUID);
  STALLWATCH_QUERY(name, nvmlDeviceGetName);
  STALLWATCH_QUERY(memory, nvmlDeviceGetMemoryInfo_v2);
  STALLWATCH_QUERY(older_memory, nvmlDeviceGetMemoryInfo);
  STALLWATCH_QUERY(processes, nvmlDeviceGetComputeRunningProcesses_v2);
  STALLWATCH_QUERY(utilization, nvmlDeviceGetUtilizationRates);
  STALLWATCH_QUERY(power, nvmlDeviceGetPowerUsage);
  STALLWATCH_QUERY(power_limit, nvmlDeviceGetEnforcedPowerLimit);
  STALLWATCH_QUERY(clock, nvmlDeviceGetClockInfo);
  STALLWATCH_QUERY(max_clock, nvmlDeviceGetMaxClockInfo);
  STALLWATCH_QUERY(reasons, nvmlDeviceGetCurrentClocksEventReasons);
  // The header deprecates these two functions, but older drivers have no others.
  Query<decltype(nvmlDeviceGetCurrentClocksEventReasons)> older_reasons{library,
                                                                        "nvmlDeviceGetCurrentClocksThrottleReasons"};
  Query<nvmlReturn_t(nvmlDevice_t, nvmlTemperatureSensors_t, unsigned int*)> temperature{library,
                                                                                         "nvmlDeviceGetTemperature"};
  STALLWATCH_QUERY(energy, nvmlDeviceGetTotalEnergyConsumption);
  STALLWATCH_QUERY(most_slices, nvmlDeviceGetMaxMigDeviceCount);
  STALLWATCH_QUERY(slice, nvmlDeviceGetMigDeviceHandleByIndex);
  STALLWATCH_QUERY(instance, nvmlDeviceGetGpuInstanceId);
  STALLWATCH_QUERY(new_sample, nvmlGpmSampleAlloc);
  STALLWATCH_QUERY(free_sample, nvmlGpmSampleFree);
  STALLWATCH_QUERY(sample, nvmlGpmSampleGet);
  STALLWATCH_QUERY(sample_slice, nvmlGpmMigSampleGet);
  STALLWATCH_QUERY(metrics, nvmlGpmMetricsGet);
  std::map<int, nvmlDevice_t> cards;
  std::map<std::string, nvmlDevice_t> slices;

  [[nodiscard]] nvmlDevice_t handle_of(const Gpu& gpu) const {
    return gpu.mig_instance ? slices.at(gpu.uuid) : cards.at(gpu.index);
  }

  [[nodiscard]] std::optional<std::vector<GpuProcess>> list_processes(nvmlDevice_t device) const {
    constexpr unsigned int kSpare = 16;
    std::vector<nvmlProcessInfo_v2_t> rows(kSpare);
    auto size = kSpare;
    nvmlReturn_t status = processes(device, &size, rows.data());
    for (int attempt = 0; attempt < 3 && status == NVML_ERROR_INSUFFICIENT_SIZE; ++attempt) {
      rows.resize(size += kSpare);
      status = processes(device, &size, rows.data());
    }
    if (status != NVML_SUCCESS) return std::nullopt;
    rows.resize(std::min<std::size_t>(size, rows.size()));
    std::vector<GpuProcess> listed;
    for (const auto& row : rows) {
      const auto bytes = static_cast<std::int64_t>(row.usedGpuMemory);  // All bits are set if the value is unknown.
      listed.push_back({.pid = static_cast<int>(row.pid), .bytes = bytes >= 0 ? std::optional(bytes) : std::nullopt});
    }
    return listed;
  }
};

bool GpuMemory::lists(const std::vector<int>& pids) const {
  return processes &&
         std::ranges::any_of(*processes, [&](const GpuProcess& each) { return std::ranges::contains(pids, each.pid); });
}

std::optional<std::int64_t> GpuMemory::held_by(const std::vector<int>& pids) const {
  if (!lists(pids)) return std::nullopt;
  std::int64_t held = 0;
  for (const GpuProcess& process : *processes) {
    if (!std::ranges::contains(pids, process.pid)) continue;
    if (!process.bytes) return std::nullopt;
    held += *process.bytes;
  }
  return held;
}

bool Nvml::is_installed() { return open_library() != nullptr; }

Nvml::Nvml() {
  auto call = std::make_shared<Functions>();
  if (call->library == nullptr)
    throw Error("no NVIDIA driver was found (libnvidia-ml.so.1). Install one, or start the container with --gpus");
  if (const nvmlReturn_t status = call->init(); status != NVML_SUCCESS) throw Error(explain(status));
  const auto count = static_cast<int>(query_number(call->count).value_or(0));
  for (int index = 0; index < count; ++index) {
    nvmlDevice_t device = nullptr;
    if (call->handle(index, &device) != NVML_SUCCESS) continue;  // A cgroup can hide a device.
    call->cards[index] = device;
    // With MIG, the card's own handle needs privileges and sums all of its slices.
    const std::size_t before = gpus_.size();
    for (unsigned int at = 0; at < query_number(call->most_slices, device).value_or(0); ++at) {
      nvmlDevice_t slice = nullptr;
      if (call->slice(device, at, &slice) != NVML_SUCCESS) continue;
      const auto instance = static_cast<unsigned int>(query_number(call->instance, slice).value_or(0));
      gpus_.push_back({index, query_text(call->uuid, slice), query_text(call->name, slice), instance});
      call->slices[gpus_.back().uuid] = slice;
    }
    if (gpus_.size() == before)
      gpus_.push_back({index, query_text(call->uuid, device), query_text(call->name, device)});
  }
  if (gpus_.empty()) throw Error("the NVIDIA driver lists no GPU. Check nvidia-smi");
  call_ = std::move(call);
}

std::string Nvml::driver_version() const { return query_text(call_->driver_version); }

GpuMemory Nvml::memory(const Gpu& gpu) const {
  nvmlDevice_t device = call_->handle_of(gpu);
  GpuMemory memory{.processes = call_->list_processes(device)};
  const auto take = [&](const auto& amounts) {
    memory.total_bytes = amounts.total;
    memory.free_bytes = amounts.free;
    memory.used_bytes = amounts.used;
  };
  if (nvmlMemory_v2_t amounts{.version = nvmlMemory_v2}; call_->memory(device, &amounts) == NVML_SUCCESS) {
    take(amounts);
  } else if (nvmlMemory_t older{}; call_->older_memory(device, &older) == NVML_SUCCESS) {
    take(older);
  }
  return memory;
}

GpuLoad Nvml::load(const Gpu& gpu) const {
  nvmlDevice_t device = call_->handle_of(gpu);
  GpuLoad load{.power_mw = query_number(call_->power, device),
               .power_limit_mw = query_number(call_->power_limit, device),
               .clock_mhz = query_number(call_->clock, device, NVML_CLOCK_SM),
               .max_clock_mhz = query_number(call_->max_clock, device, NVML_CLOCK_SM),
               .temperature_c = query_number(call_->temperature, device, NVML_TEMPERATURE_GPU)};
  load.utilization_pct = utilization_pct(gpu);
  load.energy_mj = query_number<unsigned long long>(call_->energy, device);
  if (const auto reasons =
          query_number<unsigned long long>(call_->reasons ? call_->reasons : call_->older_reasons, device)) {
    load.knows_throttling = true;
    load.is_power_capped = (*reasons & nvmlClocksEventReasonSwPowerCap) != 0;
    load.is_too_hot =
        (*reasons & (nvmlClocksEventReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown)) != 0;
    load.is_slowed_by_hardware =
        !load.is_too_hot &&
        (*reasons & (nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwPowerBrakeSlowdown)) != 0;
  }
  return load;
}

std::optional<std::int64_t> Nvml::utilization_pct(const Gpu& gpu) const {
  nvmlUtilization_t rates{};
  return call_->utilization(call_->handle_of(gpu), &rates) == NVML_SUCCESS ? std::optional(rates.gpu) : std::nullopt;
}

GpuCounters Nvml::sample_counters(const Gpu& gpu) const {
  nvmlGpmSample_t sample = nullptr;
  if (call_->new_sample(&sample) != NVML_SUCCESS) return nullptr;
  GpuCounters counters(sample, [call = call_](nvmlGpmSample_t own) { call->free_sample(own); });
  nvmlDevice_t card = call_->cards.at(gpu.index);
  const nvmlReturn_t status =
      gpu.mig_instance ? call_->sample_slice(card, *gpu.mig_instance, sample) : call_->sample(card, sample);
  return status == NVML_SUCCESS ? counters : nullptr;
}

GpuActivity Nvml::activity(const GpuCounters& earlier, const GpuCounters& later) const {
  constexpr std::array kMetrics{NVML_GPM_METRIC_SM_UTIL, NVML_GPM_METRIC_SM_OCCUPANCY, NVML_GPM_METRIC_ANY_TENSOR_UTIL,
                                NVML_GPM_METRIC_DRAM_BW_UTIL};
  nvmlGpmMetricsGet_t request{.version = NVML_GPM_METRICS_GET_VERSION,
                              .numMetrics = kMetrics.size(),
                              .sample1 = static_cast<nvmlGpmSample_t>(earlier.get()),
                              .sample2 = static_cast<nvmlGpmSample_t>(later.get())};
  for (std::size_t at = 0; at < kMetrics.size(); ++at) request.metrics[at].metricId = kMetrics[at];
  if (call_->metrics(&request) != NVML_SUCCESS) return {};
  const auto value = [&](std::size_t at) {
    const nvmlGpmMetric_t& metric = request.metrics[at];
    return metric.nvmlReturn == NVML_SUCCESS && metric.value >= 0 ? std::optional(std::min(metric.value, 100.0))
                                                                  : std::nullopt;
  };
  return {value(0), value(1), value(2), value(3)};
}

std::vector<Gpu> visible_gpus(const std::vector<Gpu>& all, const std::optional<std::string>& visible) {
  if (!visible) return all;
  const bool are_alike =
      std::ranges::all_of(all, [&](const Gpu& each) { return each.name == all.front().name && !each.mig_instance; });
  // The older form of a slice's name holds its card's UUID and two numbers.
  if (visible->starts_with("MIG-GPU-") || (!are_alike && parse_integer(visible->substr(0, visible->find(','))) >= 0))
    return all;
  std::vector<Gpu> left;
  for (const std::string_view entry : split(*visible, ", ")) {
    const auto gpu = std::ranges::find_if(all, [&](const Gpu& each) {
      return entry.starts_with("GPU-") || entry.starts_with("MIG-") ? each.uuid.starts_with(entry)
                                                                    : parse_integer(entry) == each.index;
    });
    if (gpu == all.end()) break;  // CUDA also stops at the first invalid entry.
    left.push_back(*gpu);
  }
  return left;
}

}  // namespace stallwatch
