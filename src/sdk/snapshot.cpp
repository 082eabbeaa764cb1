#include "sdk/snapshot.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>

#include "events/device.hpp"
#include "events/keep_errno.hpp"
#include "system/memory.hpp"
#include "system/nvml.hpp"

namespace stallwatch::sdk {
namespace {

constexpr double kMebibyte = 1 << 20;

// Returns null if there is no driver. It takes no lock, which a fork could leave held, and is never freed, since a
// thread may still use it.
const Nvml* driver() {
  struct Opened {
    std::optional<Nvml> nvml;
  };
  static std::atomic<Opened*> shared{nullptr};
  if (shared.load() == nullptr) {
    auto* opened = new Opened;
    try {
      opened->nvml.emplace();
    } catch (const std::runtime_error&) {
      opened->nvml.reset();
    }
    if (Opened* none = nullptr; !shared.compare_exchange_strong(none, opened)) delete opened;
  }
  return shared.load()->nvml ? &*shared.load()->nvml : nullptr;
}

std::optional<std::pair<Gpu, GpuMemory>> choose_gpu(const Nvml& nvml, int wanted) {
  const std::vector<int> self{getpid()};
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  const auto visible = visible_gpus(nvml.gpus(), variable != nullptr ? std::optional(variable) : std::nullopt);
  std::optional<std::pair<Gpu, GpuMemory>> chosen;
  for (const Gpu& gpu : nvml.gpus()) {
    if (wanted >= 0 && gpu.index != wanted) continue;
    GpuMemory memory = nvml.memory(gpu);
    const bool is_better =
        memory.lists(self)
            ? !chosen || !chosen->second.lists(self) || memory.held_by(self) > chosen->second.held_by(self)
            : !chosen && (wanted >= 0 || (!visible.empty() && gpu.index == visible.front().index));
    if (is_better) chosen.emplace(gpu, std::move(memory));
  }
  return chosen;
}

void add_vram(stallwatch_snapshot& snapshot, int device) {
  const Nvml* nvml = driver();
  const auto chosen = nvml != nullptr ? choose_gpu(*nvml, device) : std::nullopt;
  if (!chosen) return;
  const auto& [gpu, memory] = *chosen;
  snapshot.device_index = gpu.index;
  gpu.name.copy(snapshot.device_name, sizeof snapshot.device_name - 1);
  snapshot.device_total_bytes = memory.total_bytes.value_or(STALLWATCH_UNKNOWN_BYTES);
  snapshot.device_free_bytes = memory.free_bytes.value_or(STALLWATCH_UNKNOWN_BYTES);
  snapshot.device_used_bytes = memory.used_bytes.value_or(STALLWATCH_UNKNOWN_BYTES);
  const auto own = memory.held_by({getpid()});
  if (!own && !memory.used_bytes) return;
  snapshot.vram_bytes = own.value_or(snapshot.device_used_bytes);
  snapshot.vram_scope = own ? STALLWATCH_PER_PROCESS : STALLWATCH_DEVICE_WIDE;
  std::string_view("nvml").copy(snapshot.vram_source, sizeof snapshot.vram_source);
}

std::string amount(std::int64_t bytes) {
  return bytes >= 0 ? std::to_string(std::llround(static_cast<double>(bytes) / kMebibyte)) + " MB" : "unknown";
}

std::string change(double mib) {
  const long long whole = std::llround(mib);
  return (whole >= 0 ? "+" : "") + std::to_string(whole) + " MB";
}

std::string bracketed(std::string_view text) { return text.empty() ? "" : " [" + std::string(text) + ']'; }
std::string scope_of(const stallwatch_memory_delta& delta) {
  return bracketed(name_of(static_cast<VramScope>(delta.vram_scope)));
}

std::size_t deliver(char* text, std::size_t room, const char* label, const auto& compose) noexcept {
  try {
    const std::string whole = compose("  " + std::string(label != nullptr ? label : "") + ": ");
    std::snprintf(text, room, "%s", whole.c_str());
    return whole.size();
  } catch (const std::exception&) {
    return 0;
  }
}

}  // namespace

stallwatch_snapshot unknown_snapshot() {
  return {.ram_bytes = STALLWATCH_UNKNOWN_BYTES,
          .vram_bytes = STALLWATCH_UNKNOWN_BYTES,
          .device_index = -1,
          .device_total_bytes = STALLWATCH_UNKNOWN_BYTES,
          .device_free_bytes = STALLWATCH_UNKNOWN_BYTES,
          .device_used_bytes = STALLWATCH_UNKNOWN_BYTES};
}

std::int64_t vram_in(const stallwatch_snapshot& snapshot, stallwatch_vram_scope scope) {
  if (scope == STALLWATCH_NO_VRAM || snapshot.vram_scope == STALLWATCH_NO_VRAM) return STALLWATCH_UNKNOWN_BYTES;
  if (scope == snapshot.vram_scope) return snapshot.vram_bytes;
  return scope == STALLWATCH_DEVICE_WIDE ? snapshot.device_used_bytes : STALLWATCH_UNKNOWN_BYTES;
}

// A process is not listed until it first uses the device, so the scopes before and after loading a model often differ.
stallwatch_vram_scope common_scope(const stallwatch_snapshot& before, const stallwatch_snapshot& after) {
  const auto scope = std::max(before.vram_scope, after.vram_scope);
  const bool is_one_device =
      before.device_index == after.device_index || std::min(before.device_index, after.device_index) < 0;
  return is_one_device && vram_in(before, scope) >= 0 && vram_in(after, scope) >= 0 ? scope : STALLWATCH_NO_VRAM;
}

}  // namespace stallwatch::sdk

using namespace stallwatch;
using namespace stallwatch::sdk;

static_assert(STALLWATCH_DEVICE_WIDE == static_cast<int>(VramScope::device_wide));

stallwatch_snapshot stallwatch_memory_snapshot(int32_t device) noexcept {
  const KeepErrno keep;
  stallwatch_snapshot snapshot = unknown_snapshot();
  try {
    // Read VRAM first, so that the RAM of the driver's library is on both sides of a difference.
    add_vram(snapshot, device);
    if (const auto memory = read_process_memory_use(getpid())) snapshot.ram_bytes = memory->rss;
  } catch (const std::exception&) {
    return snapshot;
  }
  return snapshot;
}

stallwatch_memory_delta stallwatch_memory_difference(const stallwatch_snapshot* before,
                                                     const stallwatch_snapshot* after) noexcept {
  const auto scope = common_scope(*before, *after);
  const bool has_ram = before->ram_bytes >= 0 && after->ram_bytes >= 0;
  return {.has_ram = has_ram ? 1 : 0,
          .ram_mib = has_ram ? static_cast<double>(after->ram_bytes - before->ram_bytes) / kMebibyte : 0,
          .vram_mib = static_cast<double>(vram_in(*after, scope) - vram_in(*before, scope)) / kMebibyte,
          .vram_scope = scope};
}

size_t stallwatch_memory_format_delta(char* text, size_t room, const char* label,
                                      const stallwatch_memory_delta* delta) noexcept {
  return deliver(text, room, label, [&](const std::string& lead) {
    const std::string ram = lead + "RAM " + (delta->has_ram != 0 ? change(delta->ram_mib) : "unknown");
    return delta->vram_scope == STALLWATCH_NO_VRAM ? ram
                                                   : ram + "  |  VRAM " + change(delta->vram_mib) + scope_of(*delta);
  });
}

size_t stallwatch_memory_format_change(char* text, size_t room, const char* label, const stallwatch_snapshot* before,
                                       const stallwatch_snapshot* after) noexcept {
  const stallwatch_memory_delta delta = stallwatch_memory_difference(before, after);
  return deliver(text, room, label, [&](const std::string& lead) {
    std::string lines = lead + "RAM " + amount(before->ram_bytes) + " → " + amount(after->ram_bytes);
    if (delta.has_ram != 0) lines += " (" + change(delta.ram_mib) + ')';
    if (delta.vram_scope == STALLWATCH_NO_VRAM) return lines;
    const std::string total = after->device_total_bytes > 0 ? " / " + amount(after->device_total_bytes) : "";
    return lines + '\n' + lead + "VRAM " + amount(vram_in(*before, delta.vram_scope)) + " → " +
           amount(vram_in(*after, delta.vram_scope)) + " (" + change(delta.vram_mib) + total + ')' + scope_of(delta) +
           bracketed(after->device_name);
  });
}
