// Defines the rows of Totals that describe GPUs, and how two rows merge.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <tuple>

#include "events/device.hpp"

namespace stallwatch {

// A mean is stored as the sum of the weights, then the sum of each value times its weight.
using Mean = std::array<std::int64_t, 2>;

inline Mean weighted(std::optional<std::int64_t> value, std::int64_t weight) {
  return value ? Mean{weight, *value * weight} : Mean{};
}

inline std::optional<double> mean_of(const Mean& mean) {
  return mean[0] > 0 ? std::optional(static_cast<double>(mean[1]) / static_cast<double>(mean[0])) : std::nullopt;
}

template <std::size_t N>
void add_each(std::array<std::int64_t, N>& into, const std::array<std::int64_t, N>& more) {
  std::ranges::transform(into, more, into.begin(), std::plus{});
}

// Holds the driver's readings of a GPU, weighted by milliseconds. Clocks and throttling count only time with work.
struct GpuTotals {
  std::string uuid;
  std::string name;
  std::int64_t index = 0;
  std::int64_t rank = kNoRank;
  std::int64_t is_surely_ours = 0;  // In a container, the readings may show another tenant's work.
  std::int64_t unused_gpus = 0;     // The job could see these, and nobody used them.
  VramScope scope{};
  std::optional<std::int64_t> peak_vram_kib;
  std::optional<std::int64_t> total_vram_kib;
  Mean utilization_pct{};
  Mean power_mw{};
  Mean clock_mhz{};
  Mean throttled_clock_mhz{};
  Mean power_capped{};
  Mean too_hot{};
  Mean slowed_by_hardware{};
  std::optional<std::int64_t> power_limit_mw;
  std::optional<std::int64_t> max_clock_mhz;
  std::optional<std::int64_t> highest_temperature_c;
  Mean shared{};  // Other processes used the GPU for this share of the time, and count in its utilization.
  // The GPU's own counters give these four from Hopper on, in tenths of a percent of what all of its units could do.
  Mean sm_active{};
  Mean occupancy{};
  Mean tensor_active{};
  Mean memory_bandwidth{};
  std::optional<std::int64_t> energy_mj;

  [[nodiscard]] std::optional<double> own_utilization_pct() const {
    return is_surely_ours != 0 && mean_of(shared).value_or(0) < 0.1 ? mean_of(utilization_pct) : std::nullopt;
  }

  [[nodiscard]] auto key() const { return std::tie(uuid); }
  bool operator==(const GpuTotals&) const = default;
};

inline void merge(GpuTotals& into, const GpuTotals& later) {
  using R = GpuTotals;
  if (later.rank != kNoRank) into.rank = later.rank;
  into.is_surely_ours = std::max(into.is_surely_ours, later.is_surely_ours);
  into.unused_gpus = std::min(into.unused_gpus, later.unused_gpus);
  // The job's own figure replaces the whole device's.
  if (later.scope == VramScope::per_process && into.scope != later.scope) into.peak_vram_kib.reset();
  if (!into.peak_vram_kib) into.scope = later.scope;
  if (into.scope == later.scope) into.peak_vram_kib = std::max(into.peak_vram_kib, later.peak_vram_kib);
  for (const auto mean :
       {&R::utilization_pct, &R::power_mw, &R::clock_mhz, &R::throttled_clock_mhz, &R::power_capped, &R::too_hot,
        &R::slowed_by_hardware, &R::shared, &R::sm_active, &R::occupancy, &R::tensor_active, &R::memory_bandwidth}) {
    add_each(into.*mean, later.*mean);
  }
  if (later.energy_mj) into.energy_mj = into.energy_mj.value_or(0) + *later.energy_mj;
  for (const auto most : {&R::total_vram_kib, &R::power_limit_mw, &R::max_clock_mhz, &R::highest_temperature_c})
    into.*most = std::max(into.*most, later.*most);
}

// Says why a device had nothing to do.
enum class Idle : std::uint8_t { input, sync, launch, host, transfer, pause, exchange, queued };
inline constexpr std::size_t kIdles = 8;
inline constexpr std::array<const char*, kIdles> kIdleNames{"input",    "sync",  "launch",   "host",
                                                            "transfer", "pause", "exchange", "queued"};
constexpr std::size_t index_of(Idle why) { return static_cast<std::size_t>(why); }

enum class Timing : std::uint8_t { trace, events };

// Holds the part of a device's time that was traced or timed with events. It is all either busy or idle.
// Events cannot see inside a phase: they count one that the device kept up with as idle, and only exposed
// communication.
struct DeviceTotals {
  std::int64_t rank = kNoRank;
  std::int64_t device = 0;  // This is the number that its process uses.
  std::string uuid;
  Timing timing{};
  std::string name;
  Nanos span_ns = 0;
  Nanos busy_ns = 0;
  Nanos compute_ns = 0;
  Nanos communication_ns = 0;
  Nanos overlap_ns = 0;   // This is the time in both of the above.
  Nanos transfer_ns = 0;  // Only copies to or from the host ran in this time.
  std::array<Nanos, kIdles> idle_ns{};
  // Work counts in the phase that launched it, and idle time in the phase that the host was in.
  std::array<Nanos, kPhases> phase_ns{};
  std::array<Nanos, kPhases> host_work_ns{};  // This splits Idle::host by phase.

  [[nodiscard]] auto key() const { return std::tie(rank, device, uuid, timing); }
  bool operator==(const DeviceTotals&) const = default;
};

inline void merge(DeviceTotals& into, const DeviceTotals& later) {
  using R = DeviceTotals;
  for (const auto time :
       {&R::span_ns, &R::busy_ns, &R::compute_ns, &R::communication_ns, &R::overlap_ns, &R::transfer_ns})
    into.*time += later.*time;
  add_each(into.idle_ns, later.idle_ns);
  add_each(into.phase_ns, later.phase_ns);
  add_each(into.host_work_ns, later.host_work_ns);
}

// Sums the kernels or copies that have one name and were launched from one place.
struct WorkTotals {
  std::int64_t rank = kNoRank;
  std::int64_t device = 0;
  Work work{};
  std::string name;
  std::string call;    // This API call launched them.
  std::string inside;  // This is the innermost operator or range around that call.
  std::int64_t count = 0;
  Nanos total_ns = 0;
  std::int64_t bytes = 0;

  [[nodiscard]] auto key() const { return std::tie(rank, device, work, name, call, inside); }
  bool operator==(const WorkTotals&) const = default;
};

inline void merge(WorkTotals& into, const WorkTotals& later) {
  into.count += later.count;
  into.total_ns += later.total_ns;
  into.bytes += later.bytes;
}

}  // namespace stallwatch
