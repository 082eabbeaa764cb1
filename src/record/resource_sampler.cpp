#include "record/resource_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "system/machine.hpp"

namespace stallwatch {
namespace {

bool is_at_work(const WatchedThread& thread) { return thread.label.id.tid > 0 && thread.active && !thread.ended; }

void add_cores(cpu_set_t& into, const cpu_set_t& more) { CPU_OR(&into, &into, &more); }

}  // namespace

void ResourceSampler::add_limits(JobTotals& totals, int pid, Nanos now) {
  if (now >= limits_due_) {
    // Limits are reread often at first, because a wrapper may still be moving the job into its cgroup.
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

void ResourceSampler::take_initial_cores(int pid) {
  if (const auto cores = allowed_cores(pid)) initial_cores_ = CPU_COUNT(&*cores);
}

void ResourceSampler::add_open_files(JobTotals& totals, Nanos now) {
  // On older kernels, counting descriptors means listing them, at about a microsecond each.
  constexpr Nanos kIntervalPerDescriptor = 500 * kMicrosecond;
  if (now < open_files_due_) return;
  open_files_due_ = now;
  double fullest = 0;
  for (const WatchedProcess& process : tree_.processes | std::views::values) {
    if (process.gone || std::ranges::none_of(process.threads | std::views::values, is_at_work)) continue;
    const auto count = proc_.count_descriptors(process.pid);
    const auto limit = proc_.descriptor_limit(process.pid);
    if (!count || limit <= 0) continue;
    open_files_due_ += *count * kIntervalPerDescriptor;
    if (const double fill = static_cast<double>(*count) / static_cast<double>(*limit); fill > fullest) {
      fullest = fill;
      totals.open_files = count;
      totals.open_file_limit = limit;
    }
  }
}

// Only active threads count, because a shell that waits for a pinned child is not pinned itself.
cpu_set_t ResourceSampler::read_affinities() {
  cpu_set_t of_job{};
  std::map<NameId, cpu_set_t> of_stages;
  for (const WatchedProcess& process : tree_.processes | std::views::values) {
    if (process.gone) continue;
    // OpenMP may bind each pool thread to its own core, so a pool's cores also count for the stages that call it.
    cpu_set_t of_pools{};
    std::set<NameId> stages;
    for (const WatchedThread& thread : process.threads | std::views::values) {
      const auto allowed = is_at_work(thread) ? allowed_cores(thread.label.id.tid) : std::nullopt;
      if (!allowed) continue;
      const bool is_in_a_pool = thread.label.stage == kNoName || thread.label.role == Role::pool;
      add_cores(of_job, *allowed);
      add_cores(is_in_a_pool ? of_pools : of_stages[thread.label.stage], *allowed);
      if (!is_in_a_pool) stages.insert(thread.label.stage);
    }
    for (const NameId stage : stages) add_cores(of_stages[stage], of_pools);
  }
  for (const auto& [stage, cores] : of_stages) summarizer_.set_allowed_cores(stage, CPU_COUNT(&cores));
  return of_job;
}

JobTotals ResourceSampler::sample(Nanos now) {
  JobTotals totals{.initial_cores = initial_cores_};
  std::optional<DiskBytes> disk;
  const WatchedProcess* busiest = nullptr;
  for (const WatchedProcess& process : tree_.processes | std::views::values) {
    if (const auto bytes = proc_.disk_bytes(process.pid)) {
      const DiskBytes sum = disk.value_or(DiskBytes{});
      disk = {.read = sum.read + bytes->read, .written = sum.written + bytes->written};
    }
    if (process.gone) continue;
    totals.peak_rss_bytes = totals.peak_rss_bytes.value_or(0) + process.stat.rss_bytes;
    if (busiest == nullptr || process.cpu_recorded_ns > busiest->cpu_recorded_ns) busiest = &process;
  }
  if (disk) {
    const DiskBytes before = std::exchange(
        disk_, {.read = std::max(disk->read, disk_.read), .written = std::max(disk->written, disk_.written)});
    totals.disk_read_bytes = disk_.read - before.read;
    totals.disk_written_bytes = disk_.written - before.written;
  }
  if (busiest == nullptr) return totals;
  add_open_files(totals, now);
  cpu_set_t cores = read_affinities();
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
