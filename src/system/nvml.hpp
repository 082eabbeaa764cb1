// Wraps NVIDIA's management library (NVML) in plain structs. A value that the driver does not support is empty.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace stallwatch {

struct GpuProcess {
  int pid = 0;  // This is the host's pid, which differs from the pid inside a container.
  std::optional<std::int64_t> bytes;
};

struct GpuMemory {
  std::optional<std::int64_t> total_bytes;
  std::optional<std::int64_t> free_bytes;
  // This excludes the driver's reserved memory if the driver reports it separately.
  std::optional<std::int64_t> used_bytes;
  std::optional<std::vector<GpuProcess>> processes;

  [[nodiscard]] bool lists(const std::vector<int>& pids) const;
  // Returns the memory that `pids` hold. It is empty if none is listed, or if a listed one's use is unknown.
  [[nodiscard]] std::optional<std::int64_t> held_by(const std::vector<int>& pids) const;
};

struct GpuLoad {
  std::optional<std::int64_t> utilization_pct;
  std::optional<std::int64_t> power_mw;
  std::optional<std::int64_t> power_limit_mw;
  std::optional<std::int64_t> clock_mhz;
  std::optional<std::int64_t> max_clock_mhz;
  std::optional<std::int64_t> temperature_c;
  bool knows_throttling = false;
  bool is_power_capped = false;
  bool is_too_hot = false;
  bool is_slowed_by_hardware = false;
  std::optional<std::int64_t> energy_mj;  // This counts from when the driver was loaded.
};

// A sample of the counters that GPUs have from Hopper on. It is null for any other.
using GpuCounters = std::shared_ptr<void>;

// Each is a percentage of what all the GPU's units could do, between two samples.
struct GpuActivity {
  std::optional<double> sm_active;
  std::optional<double> occupancy;
  std::optional<double> tensor_active;
  std::optional<double> memory_bandwidth;
};

struct Gpu {
  int index = 0;
  std::string uuid;
  std::string name;
  std::optional<unsigned int> mig_instance;  // A MIG slice has its card's index, and a UUID of its own.
};

class Nvml {
 public:
  // This is much cheaper than initializing the library.
  static bool is_installed();

  // Throws an Error that names the remedy if the driver cannot be used.
  Nvml();

  [[nodiscard]] std::string driver_version() const;
  [[nodiscard]] const std::vector<Gpu>& gpus() const { return gpus_; }
  [[nodiscard]] GpuMemory memory(const Gpu& gpu) const;
  [[nodiscard]] GpuLoad load(const Gpu& gpu) const;
  [[nodiscard]] std::optional<std::int64_t> utilization_pct(const Gpu& gpu) const;
  [[nodiscard]] GpuCounters sample_counters(const Gpu& gpu) const;
  // The samples must be more than 100 ms apart.
  [[nodiscard]] GpuActivity activity(const GpuCounters& earlier, const GpuCounters& later) const;

 private:
  struct Functions;
  std::shared_ptr<const Functions> call_;
  std::vector<Gpu> gpus_;
};

// Returns the GPUs that a value of CUDA_VISIBLE_DEVICES selects, in its order. CUDA numbers the fastest first and NVML
// by bus, so among GPUs of several kinds an index may mean any of them.
std::vector<Gpu> visible_gpus(const std::vector<Gpu>& all, const std::optional<std::string>& visible);

}  // namespace stallwatch
