// Memory snapshots and regions, in C++17. They work inside and outside `stallwatch run`.
#pragma once

#include <stallwatch/memory.h>

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <utility>

namespace stallwatch::memory {

enum class Scope : std::uint8_t { per_process = STALLWATCH_PER_PROCESS, device_wide = STALLWATCH_DEVICE_WIDE };

struct Vram {
  double mib = 0;
  Scope scope = Scope::per_process;
  std::string source;
};

struct Device {
  int index = 0;
  std::string name;  // This is empty if it is unknown.
  std::optional<double> total_mib;
  std::optional<double> free_mib;
  std::optional<double> used_mib;
};

struct Snapshot {
  std::optional<double> ram_mib;
  std::optional<Vram> vram;
  std::optional<Device> device;
};

namespace detail {

inline constexpr double kMebibyte = 1 << 20;

inline std::optional<double> mib(std::int64_t bytes) {
  return bytes < 0 ? std::nullopt : std::optional(static_cast<double>(bytes) / kMebibyte);
}

inline std::int64_t bytes(std::optional<double> mib) {
  return mib ? static_cast<std::int64_t>(*mib * kMebibyte) : STALLWATCH_UNKNOWN_BYTES;
}

inline Snapshot from_c(const stallwatch_snapshot& raw) {
  Snapshot snapshot{mib(raw.ram_bytes), std::nullopt, std::nullopt};
  if (raw.vram_scope != STALLWATCH_NO_VRAM)
    snapshot.vram = Vram{mib(raw.vram_bytes).value_or(0), static_cast<Scope>(raw.vram_scope), raw.vram_source};
  if (raw.device_index >= 0) {
    snapshot.device = Device{raw.device_index, raw.device_name, mib(raw.device_total_bytes), mib(raw.device_free_bytes),
                             mib(raw.device_used_bytes)};
  }
  return snapshot;
}

inline stallwatch_snapshot to_c(const Snapshot& snapshot) {
  const Device device = snapshot.device.value_or(Device{-1, "", std::nullopt, std::nullopt, std::nullopt});
  stallwatch_snapshot raw{};
  raw.ram_bytes = bytes(snapshot.ram_mib);
  raw.vram_bytes = snapshot.vram ? bytes(snapshot.vram->mib) : STALLWATCH_UNKNOWN_BYTES;
  raw.vram_scope = snapshot.vram ? static_cast<stallwatch_vram_scope>(snapshot.vram->scope) : STALLWATCH_NO_VRAM;
  raw.device_index = device.index;
  device.name.copy(raw.device_name, sizeof raw.device_name - 1);
  raw.device_total_bytes = bytes(device.total_mib);
  raw.device_free_bytes = bytes(device.free_mib);
  raw.device_used_bytes = bytes(device.used_mib);
  return raw;
}

template <class Format>
std::string text_of(Format format) {
  std::string text(format(nullptr, 0), '\0');
  format(text.data(), text.size() + 1);
  return text;
}

}  // namespace detail

struct Delta {
  std::optional<double> ram_mib;
  std::optional<double> vram_mib;
  Scope vram_scope = Scope::per_process;

  // Returns text such as "  alloc: RAM +100 MB  |  VRAM +500 MB [per-process]".
  [[nodiscard]] std::string format(const std::string& label) const {
    const stallwatch_memory_delta raw{ram_mib ? 1 : 0, ram_mib.value_or(0), vram_mib.value_or(0),
                                      vram_mib ? static_cast<stallwatch_vram_scope>(vram_scope) : STALLWATCH_NO_VRAM};
    return detail::text_of(
        [&](char* text, std::size_t room) { return stallwatch_memory_format_delta(text, room, label.c_str(), &raw); });
  }
  void print(const std::string& label) const { std::puts(format(label).c_str()); }
};

inline Snapshot snapshot(int device = STALLWATCH_OWN_DEVICE) {
  return detail::from_c(stallwatch_memory_snapshot(device));
}

inline Delta operator-(const Snapshot& after, const Snapshot& before) {
  const stallwatch_snapshot from = detail::to_c(before);
  const stallwatch_snapshot to = detail::to_c(after);
  const stallwatch_memory_delta raw = stallwatch_memory_difference(&from, &to);
  Delta delta;
  if (raw.has_ram != 0) delta.ram_mib = raw.ram_mib;
  if (raw.vram_scope == STALLWATCH_NO_VRAM) return delta;
  delta.vram_mib = raw.vram_mib;
  delta.vram_scope = static_cast<Scope>(raw.vram_scope);
  return delta;
}

// Returns text such as "  model_load: RAM 100 MB → 200 MB (+100 MB)", with a second line for VRAM if both have it.
inline std::string format(const std::string& label, const Snapshot& before, const Snapshot& after) {
  const stallwatch_snapshot from = detail::to_c(before);
  const stallwatch_snapshot to = detail::to_c(after);
  return detail::text_of([&](char* text, std::size_t room) {
    return stallwatch_memory_format_change(text, room, label.c_str(), &from, &to);
  });
}

inline void print(const std::string& label, const Snapshot& before, const Snapshot& after) {
  std::puts(format(label, before, after).c_str());
}

struct RegionResult {
  std::string name;
  Snapshot before;
  Snapshot after;
  std::optional<double> ram_peak_mib;
  std::optional<double> vram_peak_mib;

  [[nodiscard]] Delta delta() const { return after - before; }
  [[nodiscard]] std::string format() const { return memory::format(name, before, after); }
  void print() const { memory::print(name, before, after); }
};

// Measures memory until end() or the end of its scope. Under `stallwatch run` it appears in the report.
class Region {
 public:
  explicit Region(std::string name, int device = STALLWATCH_OWN_DEVICE)
      : open_(stallwatch_region_begin(name.c_str(), device)) {
    result_.name = std::move(name);
  }
  ~Region() {
    if (open_ != nullptr) stallwatch_region_end(open_);
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  RegionResult end() {
    if (open_ == nullptr) return result_;
    const stallwatch_region_result raw = stallwatch_region_end(std::exchange(open_, nullptr));
    return result_ = {result_.name, detail::from_c(raw.before), detail::from_c(raw.after),
                      detail::mib(raw.ram_peak_bytes), detail::mib(raw.vram_peak_bytes)};
  }

 private:
  stallwatch_region* open_;
  RegionResult result_;
};

}  // namespace stallwatch::memory
