// The rows of Totals that describe memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "events/device.hpp"

namespace stallwatch {

// An interval in which the memory hardly changed may have no row. The next row then covers it too.
struct MemoryTotals {
  MemoryKind kind{};
  std::string name;  // A process's stage, or a GPU's UUID.
  std::int64_t rank = kNoRank;
  std::int64_t least_kib = 0;
  std::int64_t most_kib = 0;
  std::int64_t last_kib = 0;
  std::optional<std::int64_t> room_kib;  // How much more memory was available at the last reading.
  std::int64_t pid = 0;                  // This identifies the largest process.
  std::int64_t processes = 0;
  std::int64_t host = 0;  // The host's index in the run. It is not stored.

  static MemoryTotals of(MemoryKind kind, std::int64_t bytes, std::optional<std::int64_t> room_bytes = std::nullopt) {
    return {.kind = kind,
            .least_kib = bytes >> 10,
            .most_kib = bytes >> 10,
            .last_kib = bytes >> 10,
            .room_kib = room_bytes.transform([](std::int64_t room) { return std::max<std::int64_t>(room, 0) >> 10; })};
  }
  static MemoryTotals of(const MemoryRecord& record, std::int64_t rank) {
    MemoryTotals row =
        of(record.kind, record.bytes, record.room_bytes >= 0 ? std::optional(record.room_bytes) : std::nullopt);
    row.rank = rank;
    row.most_kib = std::max(row.most_kib, record.peak_bytes >> 10);
    return row;
  }
  [[nodiscard]] auto key() const { return std::tie(host, kind, name, rank); }
  bool operator==(const MemoryTotals&) const = default;
};

inline void merge(MemoryTotals& into, const MemoryTotals& later) {
  const auto least = std::min(into.least_kib, later.least_kib);
  const auto most = std::max(into.most_kib, later.most_kib);
  into = later;
  into.least_kib = least;
  into.most_kib = most;
}

// Signs of memory pressure. An interval without any has no row.
struct MemoryPressure {
  std::int64_t major_faults = 0;  // These are the job's own faults.
  std::optional<Nanos> stall_ns;  // The time in which some task of the cgroup or machine waited for memory.
  std::int64_t swapped_kib = 0;   // This is the peak.
  std::int64_t oom_kills = 0;     // These are counted machine-wide, when one of the job's processes ends.
  std::int64_t host = 0;          // The host's index in the run. It is not stored.

  [[nodiscard]] auto key() const { return std::tie(host); }
  bool operator==(const MemoryPressure&) const = default;
};

inline void merge(MemoryPressure& into, const MemoryPressure& later) {
  into.major_faults += later.major_faults;
  if (later.stall_ns) into.stall_ns = into.stall_ns.value_or(0) + *later.stall_ns;
  into.swapped_kib = std::max(into.swapped_kib, later.swapped_kib);
  into.oom_kills += later.oom_kills;
}

struct RegionTotals {
  std::string name;
  std::int64_t count = 0;
  std::int64_t ram_delta_bytes = 0;
  std::int64_t ram_peak_bytes = 0;
  std::int64_t vram_delta_bytes = 0;
  std::int64_t vram_peak_bytes = 0;
  VramScope scope{};

  static RegionTotals of(const RegionRecord& record, const std::string& name) {
    return {name, 1, record.ram_delta, record.ram_peak, record.vram_delta, record.vram_peak, record.scope};
  }
  [[nodiscard]] auto key() const { return std::tie(name); }
  bool operator==(const RegionTotals&) const = default;
};

inline void merge(RegionTotals& into, const RegionTotals& later) {
  into.count += later.count;
  into.ram_delta_bytes += later.ram_delta_bytes;
  into.ram_peak_bytes = std::max(into.ram_peak_bytes, later.ram_peak_bytes);
  into.vram_delta_bytes += later.vram_delta_bytes;
  into.vram_peak_bytes = std::max(into.vram_peak_bytes, later.vram_peak_bytes);
  into.scope = std::max(into.scope, later.scope);
}

}  // namespace stallwatch
