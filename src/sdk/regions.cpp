// Measures peak memory within a region. A thread samples while any region is open. The kernel's high-water mark belongs
// to the job, so it is read but never reset.
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/background_thread.hpp"
#include "events/clock.hpp"
#include "events/device.hpp"
#include "events/keep_errno.hpp"
#include "probe/hook_api.hpp"
#include "sdk/hook_api.hpp"
#include "sdk/snapshot.hpp"
#include "system/memory.hpp"

struct stallwatch_region {
  std::string name;
  std::int32_t device = STALLWATCH_OWN_DEVICE;
  stallwatch_snapshot before{};
  std::int64_t highest_rss_before = 0;
  std::int64_t ram_peak = STALLWATCH_UNKNOWN_BYTES;
  std::int64_t own_vram_peak = STALLWATCH_UNKNOWN_BYTES;
  std::int64_t device_vram_peak = STALLWATCH_UNKNOWN_BYTES;

  void see(const stallwatch_snapshot& snapshot) {
    ram_peak = std::max(ram_peak, snapshot.ram_bytes);
    if (snapshot.device_index != before.device_index) return;
    own_vram_peak = std::max(own_vram_peak, stallwatch::sdk::vram_in(snapshot, STALLWATCH_PER_PROCESS));
    device_vram_peak = std::max(device_vram_peak, stallwatch::sdk::vram_in(snapshot, STALLWATCH_DEVICE_WIDE));
  }
};

namespace stallwatch::sdk {
namespace {

ProcessMemory own_memory() { return read_process_memory_use(getpid()).value_or(ProcessMemory{.rss = -1}); }

class Sampler {
 public:
  // The sampler is never freed, because its thread may outlive the program's static objects.
  static Sampler& instance() {
    static auto* const sampler = new Sampler;
    return *sampler;
  }

  void add(stallwatch_region* region) {
    const std::scoped_lock control(control_);
    {
      const std::scoped_lock lock(regions_mutex_);
      regions_.push_back(region);
    }
    resume();
  }

  void remove(stallwatch_region* region) {
    const std::scoped_lock control(control_);
    {
      const std::scoped_lock lock(regions_mutex_);
      std::erase(regions_, region);
    }
    regions_.empty() ? thread_.stop() : resume();
  }

  void go_on() {
    const std::scoped_lock control(control_);
    resume();
  }

  std::atomic<bool> is_resumed_by_hook{false};

 private:
  // The thread is stopped around a fork. Python warns about threads right after one, so its extension restarts it
  // later.
  Sampler() {
    pthread_atfork(
        [] {
          instance().control_.lock();
          instance().thread_.stop();
        },
        [] {
          if (!instance().is_resumed_by_hook) instance().resume();
          instance().control_.unlock();
        },
        [] { instance().control_.unlock(); });
  }

  // If the thread fails to start, the region's ends and the high-water mark still give a peak.
  void resume() {
    if (!regions_.empty()) thread_.start([this] { sample(); });
  }

  void sample() noexcept {
    constexpr Nanos kVramPeriod = 20 * kMillisecond;
    stallwatch_assist(kNoName);  // This thread is not a stage of the job.
    Nanos vram_due = 0;
    const Nanos began = monotonic_now();
    for (Nanos now = began; true; now = monotonic_now()) {
      const Nanos period = std::clamp((now - began) / 500, kMillisecond, 10 * kMillisecond);
      if (!thread_.sleep_for(std::chrono::nanoseconds(period))) return;
      const std::int64_t rss = own_memory().rss;
      const bool reads_vram = now >= vram_due;
      const std::scoped_lock lock(regions_mutex_);
      for (stallwatch_region* region : regions_) {
        region->ram_peak = std::max(region->ram_peak, rss);
        if (reads_vram && region->before.device_index >= 0)
          region->see(stallwatch_memory_snapshot(region->before.device_index));
      }
      if (reads_vram) vram_due = monotonic_now() + std::max(kVramPeriod, 20 * (monotonic_now() - now));
    }
  }

  std::mutex control_;
  std::mutex regions_mutex_;
  std::vector<stallwatch_region*> regions_;
  BackgroundThread thread_;
};

void report(const stallwatch_region& region, const stallwatch_region_result& result, stallwatch_vram_scope scope) {
  if (result.before.ram_bytes < 0 || result.after.ram_bytes < 0) return;
  send_record(RegionRecord{.ram_delta = result.after.ram_bytes - result.before.ram_bytes,
                           .ram_peak = result.ram_peak_bytes,
                           .vram_delta = vram_in(result.after, scope) - vram_in(result.before, scope),
                           .vram_peak = result.vram_peak_bytes,
                           .name = stallwatch_intern(region.name.data(), region.name.size()),
                           .scope = static_cast<VramScope>(scope)});
}

}  // namespace
}  // namespace stallwatch::sdk

using namespace stallwatch;
using namespace stallwatch::sdk;

void stallwatch_hook_hold_regions(bool is_held) noexcept {
  Sampler::instance().is_resumed_by_hook = is_held;
  if (!is_held) Sampler::instance().go_on();
}

stallwatch_region* stallwatch_region_begin(const char* name, int32_t device) noexcept {
  const KeepErrno keep;
  try {
    auto region = std::make_unique<stallwatch_region>(name != nullptr ? name : "", device);
    region->before = stallwatch_memory_snapshot(device);
    region->see(region->before);
    region->highest_rss_before = own_memory().highest_rss;
    Sampler::instance().add(region.get());
    return region.release();
  } catch (const std::exception&) {
    return nullptr;
  }
}

stallwatch_region_result stallwatch_region_end(stallwatch_region* open) noexcept {
  const KeepErrno keep;
  stallwatch_region_result result{.before = unknown_snapshot(),
                                  .after = unknown_snapshot(),
                                  .ram_peak_bytes = STALLWATCH_UNKNOWN_BYTES,
                                  .vram_peak_bytes = STALLWATCH_UNKNOWN_BYTES};
  if (open == nullptr) return result;
  try {
    Sampler::instance().remove(open);
    const std::unique_ptr<stallwatch_region> region(open);
    result.before = region->before;
    result.after = stallwatch_memory_snapshot(region->device);
    region->see(result.after);
    const std::int64_t highest = own_memory().highest_rss;
    result.ram_peak_bytes = std::max(region->ram_peak, highest > region->highest_rss_before ? highest : -1);
    const auto scope = common_scope(result.before, result.after);
    if (scope != STALLWATCH_NO_VRAM)
      result.vram_peak_bytes = scope == STALLWATCH_PER_PROCESS ? region->own_vram_peak : region->device_vram_peak;
    report(*region, result, scope);
  } catch (const std::exception&) {
    return result;
  }
  return result;
}
