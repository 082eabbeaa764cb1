// Stands in for libnvidia-ml.so.1. Its quirks: no_driver, slow, old, mig, host_pids, crowded, two, hot, counters,
// tiny (kernels that fill a twentieth of the SMs), unlisted (as under WSL2), slices (MIG).
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "device.hpp"

struct nvmlDevice_st {
  bool is_the_jobs = false;
  bool is_a_slice = false;
};

struct nvmlGpmSample_st {
  stand_in::Nanos time = 0;
  stand_in::Nanos worked = 0;
};

namespace {

using namespace stand_in;

constexpr std::int64_t kReserved = 200 << 20;
constexpr std::int64_t kOthers = 1000 << 20;  // of the GPU's display, which no list shows
constexpr unsigned int kBeyondAnyPid = 5'000'000;

bool is_open = false;
nvmlDevice_st idle_gpu;
nvmlDevice_st jobs_gpu{.is_the_jobs = true};
nvmlDevice_st jobs_slice{.is_the_jobs = true, .is_a_slice = true};

Nanos time_worked(Nanos now) { return state().kernel_ns - std::max<Nanos>(state().busy_until - now, 0); }
bool needs_privileges(nvmlDevice_t device) { return has_quirk("slices") && !device->is_a_slice; }

bool is_in_use(nvmlDevice_t device) { return device->is_the_jobs && state().pid != 0 && kill(state().pid, 0) == 0; }
std::int64_t used(nvmlDevice_t device) { return kOthers + (is_in_use(device) ? state().bytes.load() : 0); }

nvmlReturn_t give_text(const char* text, char* into, unsigned int room) {
  if (std::strlen(text) >= room) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::memcpy(into, text, std::strlen(text) + 1);
  return NVML_SUCCESS;
}

nvmlReturn_t give(unsigned int value, unsigned int* into) { return *into = value, NVML_SUCCESS; }
unsigned long long reasons() {
  return has_quirk("hot") ? nvmlClocksEventReasonSwThermalSlowdown : nvmlClocksEventReasonNone;
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlInit_v2() {
  if (has_quirk("slow")) std::this_thread::sleep_for(std::chrono::seconds(30));
  is_open = !has_quirk("no_driver");
  return is_open ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned int room) { return give_text("580.1", version, room); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned int* count) {
  return is_open ? give(has_quirk("two") ? 2 : 1, count) : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned int index, nvmlDevice_t* device) {
  const unsigned int last = has_quirk("two") ? 1 : 0;
  *device = index == last ? &jobs_gpu : &idle_gpu;
  return index <= last ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned int room) {
  if (device->is_a_slice) return give_text("MIG-cdcdcdcd-cdcd-cdcd-cdcd-cdcdcdcdcdcd", uuid, room);
  return give_text(
      device->is_the_jobs ? "GPU-abababab-abab-abab-abab-abababababab" : "GPU-01010101-0101-0101-0101-010101010101",
      uuid, room);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t, char* name, unsigned int room) {
  return give_text("NVIDIA Test GPU", name, room);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (has_quirk("old")) return NVML_ERROR_FUNCTION_NOT_FOUND;
  if (needs_privileges(device)) return NVML_ERROR_NO_PERMISSION;
  if (memory->version != 0x02000028) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  memory->total = kTotalBytes;
  memory->reserved = kReserved;
  memory->used = used(device);
  memory->free = kTotalBytes - kReserved - used(device);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  memory->total = kTotalBytes;
  memory->used = kReserved + used(device);
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned int* count,
                                                     nvmlProcessInfo_v2_t* rows) {
  if (has_quirk("old")) return NVML_ERROR_FUNCTION_NOT_FOUND;
  if (needs_privileges(device)) return NVML_ERROR_NO_PERMISSION;
  std::vector<nvmlProcessInfo_v2_t> all(device->is_the_jobs && has_quirk("crowded") ? 40 : 0, {.pid = kBeyondAnyPid});
  if (is_in_use(device) && !has_quirk("unlisted")) {
    all.push_back({.pid = state().pid + (has_quirk("host_pids") ? kBeyondAnyPid : 0),
                   .usedGpuMemory = has_quirk("mig") ? ~0ULL : static_cast<unsigned long long>(state().bytes)});
  }
  if (std::exchange(*count, all.size()) < all.size()) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::ranges::copy(all, rows);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
  static std::pair<Nanos, Nanos> before{monotonic_now() - 1, 0};
  if (has_quirk("mig")) return NVML_ERROR_NOT_SUPPORTED;
  *rates = {};
  if (!device->is_the_jobs) return NVML_SUCCESS;
  const Nanos now = monotonic_now();
  const Nanos worked = time_worked(now);
  const auto [then, had_worked] = std::exchange(before, {now, worked});
  rates->gpu = std::clamp<Nanos>(((100 * (worked - had_worked)) + ((now - then) / 2)) / (now - then), 0, 100);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t, unsigned int* count) { return give(7, count); }
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t, unsigned int* id) { return give(9, id); }
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t, unsigned int index, nvmlDevice_t* slice) {
  return *slice = &jobs_slice, has_quirk("slices") && index == 2 ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t* sample) { return *sample = new nvmlGpmSample_st, NVML_SUCCESS; }
nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) { return delete sample, NVML_SUCCESS; }

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t, nvmlGpmSample_t sample) {
  if (!has_quirk("counters")) return NVML_ERROR_NOT_SUPPORTED;
  sample->time = monotonic_now();
  return sample->worked = time_worked(sample->time), NVML_SUCCESS;
}

// It has no figure for the tensor cores, since each metric has a status of its own.
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t* request) {
  const Nanos time = request->sample2->time - request->sample1->time;
  if (request->version != 1 || time <= 100'000'000) return NVML_ERROR_INVALID_ARGUMENT;
  const double busy =
      static_cast<double>(request->sample2->worked - request->sample1->worked) / static_cast<double>(time);
  for (nvmlGpmMetric_t& metric : std::span(request->metrics, request->numMetrics)) {
    metric.nvmlReturn = metric.metricId == NVML_GPM_METRIC_ANY_TENSOR_UTIL ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
    metric.value = busy * (has_quirk("tiny") ? 5 : 90);
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t, unsigned long long* millijoules) {
  return *millijoules = monotonic_now() / 1'000'000 * 250, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t, unsigned int* power) { return give(250'000, power); }
nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t, unsigned int* limit) { return give(300'000, limit); }
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t, nvmlClockType_t, unsigned int* clock) {
  return give(has_quirk("hot") ? 900 : 1750, clock);
}
nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t, nvmlClockType_t, unsigned int* clock) { return give(1800, clock); }
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t, nvmlTemperatureSensors_t, unsigned int* degrees) {
  return give(has_quirk("hot") ? 91 : 60, degrees);
}
// Only the older name, as before driver 535.
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t, unsigned long long* into) {
  return *into = reasons(), NVML_SUCCESS;
}
}
