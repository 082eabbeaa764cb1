// NVIDIA's management library as plain structs. Any one figure may be unsupported, and is then empty.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace stallwatch {

struct GpuProcess {
  int pid = 0;  // as the host numbers it, which a container does not
  std::optional<std::int64_t> bytes;
};

struct GpuMemory {
  std::optional<std::int64_t> total_bytes;
  std::optional<std::int64_t> free_bytes;
  std::optional<std::int64_t> used_bytes;  // without what the driver reserves, where it tells that apart
  std::optional<std::vector<GpuProcess>> processes;

  [[nodiscard]] bool lists(const std::vector<int>& pids) const;
  // Empty unless it lists one of them and knows what each of those holds.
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
};

struct Gpu {
  int index = 0;
  std::string uuid;
  std::string name;
};

class Nvml {
 public:
  // Quick, unlike opening it.
  static bool is_installed();

  // Throws Error, with the remedy.
  Nvml();

  [[nodiscard]] std::string driver_version() const;
  [[nodiscard]] const std::vector<Gpu>& gpus() const { return gpus_; }
  [[nodiscard]] GpuMemory memory(const Gpu& gpu) const;
  [[nodiscard]] GpuLoad load(const Gpu& gpu) const;

 private:
  struct Functions;
  std::shared_ptr<const Functions> call_;
  std::vector<Gpu> gpus_;
};

// Those that a value of CUDA_VISIBLE_DEVICES leaves, in its order. Numbers are taken to count as NVML does.
std::vector<Gpu> visible_gpus(const std::vector<Gpu>& all, const std::optional<std::string>& visible);

}  // namespace stallwatch
