#include "record/resource_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "system/machine.hpp"

namespace stallwatch {

void ResourceSampler::add_limits(JobTotals& totals, int pid, Nanos now) {
  if (now >= limits_due_) {
    // Often at first, when a wrapper may still be moving the job into its cgroup.
    limits_due_ = now + std::min(now, 30 * kSecond);
    const std::string folder = std::exchange(limits_, read_cgroup_limits(pid)).quota_folder;
    if (folder != limits_.quota_folder) throttling_.reset();
  }
  totals.memory_limit_bytes = limits_.memory_bytes;
  if (!limits_.quota_cores) return;
  totals.quota_millicores = std::llround(*limits_.quota_cores * 1000);
  const auto before = std::exchange(throttling_, read_throttling(limits_.quota_folder));
  if (!before || !throttling_) return;
  totals.quota_periods = throttling_->periods - before->periods;
  totals.throttled_periods = throttling_->throttled_periods - before->throttled_periods;
  totals.throttled_ns = throttling_->throttled_ns - before->throttled_ns;
}

JobTotals ResourceSampler::sample(Nanos now) {
  JobTotals totals;
  std::optional<DiskBytes> disk;
  cpu_set_t cores{};
  const WatchedProcess* busiest = nullptr;
  for (const WatchedProcess& process : tree_.processes | std::views::values) {
    if (const auto bytes = proc_.disk_bytes(process.pid)) {
      const DiskBytes sum = disk.value_or(DiskBytes{});
      disk = {.read = sum.read + bytes->read, .written = sum.written + bytes->written};
    }
    if (process.gone) continue;
    totals.peak_rss_bytes = totals.peak_rss_bytes.value_or(0) + process.stat.rss_bytes;
    if (busiest == nullptr || process.cpu_recorded_ns > busiest->cpu_recorded_ns) busiest = &process;
    // Only the threads at work count: a shell that waits for a pinned child is not pinned itself.
    for (const auto& [tid, thread] : process.threads) {
      const auto allowed = tid > 0 && thread.active && !thread.ended ? allowed_cores(tid) : std::nullopt;
      if (allowed) CPU_OR(&cores, &cores, &*allowed);
    }
  }
  if (disk) {
    const DiskBytes before = std::exchange(
        disk_, {.read = std::max(disk->read, disk_.read), .written = std::max(disk->written, disk_.written)});
    totals.disk_read_bytes = disk_.read - before.read;
    totals.disk_written_bytes = disk_.written - before.written;
  }
  if (busiest == nullptr) return totals;
  if (CPU_COUNT(&cores) == 0) cores = allowed_cores(busiest->pid).value_or(cores);
  if (CPU_COUNT(&cores) > 0) totals.cores = CPU_COUNT(&cores);
  for (const auto before = std::exchange(idle_ns_, proc_.idle_ns()); const auto& [core, idle] : before) {
    if (CPU_ISSET(core, &cores) && idle_ns_.contains(core))
      totals.idle_core_ns = totals.idle_core_ns.value_or(0) + idle_ns_[core] - idle;
  }
  add_limits(totals, busiest->pid, now);
  return totals;
}

}  // namespace stallwatch
