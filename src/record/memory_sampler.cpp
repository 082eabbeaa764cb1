#include "record/memory_sampler.hpp"

#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "analysis/facts/loop.hpp"

namespace stallwatch {
namespace {

constexpr std::int64_t kNoticeable = 8 << 20;
constexpr std::size_t kMostStages = 12;
constexpr Nanos kStartupPeriod = 30 * kSecond;
constexpr Nanos kLongestUnpublished = 8 * kSecond;

Bytes find_available_bytes(const CgroupLimits& limits) {
  const Bytes available = read_available_memory();
  const Bytes used = limits.memory_bytes ? read_cgroup_memory_use(limits.memory_folder) : std::nullopt;
  return used ? std::min(*limits.memory_bytes - *used, available.value_or(INT64_MAX)) : available;
}

}  // namespace

void MemorySampler::poll_rss() {
  const Bytes now = polled_pid_ != 0 ? read_anonymous_memory(polled_pid_) : std::nullopt;
  if (now)
    polled_range_ = polled_range_
                        ? std::pair{std::min(polled_range_->first, *now), std::max(polled_range_->second, *now)}
                        : std::pair{*now, *now};
}

MemoryTotals MemorySampler::with_polled_range(MemoryTotals row) const {
  const Bytes now = polled_range_ ? read_anonymous_memory(polled_pid_) : std::nullopt;
  if (!now) return row;
  row.least_kib = std::clamp<std::int64_t>(row.last_kib + ((polled_range_->first - *now) >> 10), 0, row.last_kib);
  row.most_kib += std::max<std::int64_t>(polled_range_->second - *now, 0) >> 10;
  return row;
}

MemoryPressure MemorySampler::follow_processes() {
  MemoryPressure pressure;
  std::int64_t most_moved = kNoticeable / 2;
  for (const auto& [pid, watched] : tree_.processes) {
    const auto [entry, is_new] = processes_.try_emplace(pid);
    Process& process = entry->second;
    const std::int64_t faults =
        watched.stat.major_faults - std::exchange(process.major_faults, watched.stat.major_faults);
    pressure.major_faults += is_new ? 0 : faults;
    const std::int64_t touched =
        watched.stat.minor_faults - std::exchange(process.minor_faults, watched.stat.minor_faults);
    if (process.shared.unreclaimable > kNoticeable) maybe_copied_ += touched * getpagesize();
    if (watched.gone) {
      is_stale_ = is_stale_ || (!process.is_guessed && process.shared.unreclaimable > kNoticeable);
      processes_.erase(entry);
      continue;
    }
    if (const auto moved = std::abs(watched.stat.rss_bytes - process.rss_when_read); moved > most_moved) {
      most_moved = moved;
      next_polled_pid_ = pid;
    }
    if (std::exchange(process.rss_when_read, watched.stat.rss_bytes) != watched.stat.rss_bytes)
      process.memory = read_process_memory_use(pid).value_or(process.memory);
    // Until a scan measures it, a child is assumed to be a fork that shares its parent's pages.
    if (const auto parent = processes_.find(watched.stat.parent); is_new && parent != processes_.end()) {
      process.shared = {.rss = std::min(process.memory.rss, parent->second.memory.rss),
                        .unreclaimable = std::min(process.memory.unreclaimable, parent->second.memory.unreclaimable)};
      process.is_guessed = process.shared.unreclaimable > kNoticeable;
    }
    pressure.swapped_kib += process.memory.swapped >> 10;
  }
  return pressure;
}

void MemorySampler::add_pressure(MemoryPressure pressure, const CgroupLimits& limits) {
  if (std::exchange(stall_folder_, limits.memory_folder) != limits.memory_folder) stall_ns_.reset();
  if (const auto before = std::exchange(stall_ns_, read_memory_stall_ns(stall_folder_)); before && stall_ns_)
    pressure.stall_ns = *stall_ns_ - *before;
  if (pressure.major_faults + pressure.swapped_kib + pressure.oom_kills > 0 || pressure.stall_ns > kMillisecond)
    journal_.add_rows({.memory_pressure = {pressure}});
}

std::int64_t MemorySampler::held() const {
  return std::ranges::fold_left(processes_ | std::views::values | std::views::transform(&Process::held),
                                std::int64_t{0}, std::plus{});
}

bool MemorySampler::has_a_guess() const {
  return std::ranges::any_of(processes_ | std::views::values, &Process::is_guessed);
}

void MemorySampler::scan_pss(Nanos now) {
  // The pages that a single process shares with other programs hardly change as it grows, so it needs few scans.
  const bool has_several = processes_.size() > 1;
  const std::int64_t step = has_several ? std::max(kNoticeable, held() / 50) : std::max(4 * kNoticeable, most_scanned_);
  const bool is_due = held() > most_scanned_ + step || scanned_at_ == 0 || (has_a_guess() && now < kStartupPeriod);
  // Copy-on-write shows up only as page faults, not in RSS. Allocator churn also faults, so scans that find no growth
  // back off.
  const Nanos interval = is_due                 ? 100 * scan_.cost()
                         : maybe_copied_ > step ? (100 * scan_.cost()) << std::clamp(scans_without_growth_ - 1, 0, 5)
                         : is_stale_ || has_a_guess() ? 300 * scan_.cost()
                                                      : std::max(kStartupPeriod, 2000 * scan_.cost());
  if (!scan_.is_running() && now - scanned_at_ >= interval) {
    scanned_at_ = now;
    maybe_copied_ = 0;
    scan_.start([pids = processes_ | std::views::keys | std::ranges::to<std::vector>()] {
      PssScan found;
      for (const int pid : pids) {
        const auto own = read_proportional_memory(pid);
        const auto all = read_process_memory_use(pid);
        if (own && all)
          found[pid] = {.rss = all->rss - own->pss, .unreclaimable = all->unreclaimable - own->unreclaimable};
      }
      return found;
    });
  }
  const auto found = scan_.take();
  if (!found) return;
  is_stale_ = false;
  has_scanned_ = has_scanned_ || !found->empty();
  if (found->empty())
    std::ranges::for_each(processes_ | std::views::values, [](Process& each) { each.is_guessed = false; });
  for (const auto& [pid, shared] : *found) {
    if (const auto process = processes_.find(pid); process != processes_.end()) {
      process->second.shared = shared;
      process->second.is_guessed = false;
    } else {
      is_stale_ = is_stale_ || shared.unreclaimable > kNoticeable;
    }
  }
  scans_without_growth_ = held() > most_scanned_ + step ? 0 : std::min(scans_without_growth_ + 1, 100);
  most_scanned_ = std::max(most_scanned_, held());
}

std::vector<MemoryTotals> MemorySampler::by_stage() const {
  struct Group {
    std::int64_t held = 0;
    std::int64_t unreclaimable = 0;
    std::int64_t processes = 0;
    std::pair<std::int64_t, int> largest;
  };
  std::map<std::pair<std::string, std::int64_t>, Group> groups;
  for (const auto& [pid, process] : processes_) {
    const WatchedProcess& watched = tree_.processes.at(pid);
    const auto thread = watched.threads.find(pid);
    const NameId stage =
        thread != watched.threads.end() && thread->second.declared ? thread->second.label.stage : kNoName;
    std::string name = stage != kNoName ? journal_.names[stage] : watched.stat.name;
    // A training loop without workers runs its loader in the same process, whose memory belongs to the trainer.
    if (stage != kNoName && name.ends_with("loader") && journal_.summarizer.trains(thread->second.label.id))
      name = kTrainer;
    Group& group = groups[{name, journal_.summarizer.rank_of(pid)}];
    group.held += process.held();
    group.unreclaimable += process.memory.unreclaimable;
    ++group.processes;
    group.largest = std::max(group.largest, {process.held(), pid});
  }
  std::vector<std::pair<std::pair<std::string, std::int64_t>, Group>> largest(groups.begin(), groups.end());
  std::ranges::sort(largest, std::greater{}, [](const auto& entry) { return entry.second.held; });
  std::vector<MemoryTotals> rows;
  for (const auto& [key, group] : largest | std::views::take(kMostStages)) {
    for (const MemoryKind kind : {MemoryKind::process, MemoryKind::process_rss}) {
      if (kind == MemoryKind::process_rss && processes_.size() == 1) continue;
      MemoryTotals& row =
          rows.emplace_back(MemoryTotals::of(kind, kind == MemoryKind::process ? group.held : group.unreclaimable));
      std::tie(row.name, row.rank) = key;
      row.pid = group.largest.second;
      row.processes = group.processes;
    }
  }
  return rows;
}

void MemorySampler::publish(Nanos now, Bytes available_bytes, bool is_last) {
  if (!processes_.empty() && !is_stale_) {
    Totals sample;
    if (!has_a_guess()) sample.memory = by_stage();
    sample.memory.push_back(with_polled_range(MemoryTotals::of(MemoryKind::ram, held(), available_bytes)));
    std::int64_t pss = 0;
    for (const Process& process : processes_ | std::views::values)
      pss += std::max<std::int64_t>(process.memory.rss - process.shared.rss, 0);
    if (has_scanned_) sample.memory.push_back(with_polled_range(MemoryTotals::of(MemoryKind::pss, pss)));
    if (const auto shm = read_shared_memory())
      sample.memory.push_back(MemoryTotals::of(MemoryKind::shm, shm->used, shm->free));
    sort_rows(sample);
    add_rows(unpublished_, sample);
  }
  // Samples that show no change are merged before they are written, so that a long run does not fill the disk.
  const bool has_changed = held() > most_published_ + (most_published_ / 100) || available_bytes < held() / 20;
  if (!has_changed && !is_last && now > kStartupPeriod && now - published_at_ < kLongestUnpublished) return;
  published_at_ = now;
  most_published_ = std::max(most_published_, held());
  journal_.add_rows(std::exchange(unpublished_, {}));
}

void MemorySampler::sample(Nanos now, const CgroupLimits& limits, bool is_last) {
  constexpr Nanos kOomKillWindow = 2 * kSecond;
  MemoryPressure pressure = follow_processes();
  if (std::exchange(own_cgroup_, limits.own_memory_folder) != limits.own_memory_folder) {
    own_oom_kills_ = read_cgroup_oom_kills(own_cgroup_);
    // If the job was killed before its new cgroup was noticed, this count includes that kill.
    if (oom_kills_ && read_oom_kills() > oom_kills_) own_oom_kills_.reset();
  }
  // The OOM kill counter is machine-wide, so a kill is attributed to the job only if one of its processes just ended.
  const bool has_lost_one = is_last || std::ranges::any_of(tree_.processes | std::views::values, &WatchedProcess::gone);
  if (has_lost_one || now - oom_kills_read_at_ > kOomKillWindow) {
    const auto kills = read_oom_kills();
    const bool is_new = kills && oom_kills_ && kills > oom_kills_;
    // Where the job's cgroup counts kills too, that rules out a neighbour's.
    const bool is_elsewhere = is_new && own_oom_kills_ && read_cgroup_oom_kills(own_cgroup_) == own_oom_kills_;
    if (is_new && has_lost_one && !is_elsewhere) pressure.oom_kills = *kills - *oom_kills_;
    // A large process takes a while to exit after it is killed, so a new kill is kept pending.
    if (!is_new || has_lost_one || now - oom_kills_read_at_ > 5 * kOomKillWindow) {
      oom_kills_ = kills;
      oom_kills_read_at_ = now;
    }
  }
  add_pressure(pressure, limits);
  const Bytes available_bytes = find_available_bytes(limits);
  if (!processes_.empty() && !is_last) scan_pss(now);
  publish(now, available_bytes, is_last);
  const bool is_moving = polled_range_ && polled_range_->second - polled_range_->first > kNoticeable / 2;
  if (next_polled_pid_ != 0 || !is_moving) polled_pid_ = std::exchange(next_polled_pid_, 0);
  polled_range_.reset();
}

}  // namespace stallwatch
