#include "record/cpu_sampler.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "record/missing_hooks.hpp"
#include "system/machine.hpp"

namespace stallwatch {
namespace {

// A new process has this long to declare its stages. After that, stages are inferred from its threads.
constexpr Nanos kTimeToDeclare = 150 * kMillisecond;
// A process that has no hooks at this age is asked why, while it can still be read. Python may only be slow to start,
// as on a busy machine or a network file system, so the answer is kept back until it ends or reaches the second age.
constexpr Nanos kUsualTimeToLoadHooks = 400 * kMillisecond;
constexpr Nanos kLongestTimeToLoadHooks = 10 * kSecond;
// Reading a thread costs about 25 µs. These two limits keep full scans to 0.05% of wall time and to a fortieth of the
// CPU time that they account for.
constexpr Nanos kScanPeriodPerThread = 50 * kMillisecond;
constexpr Nanos kUnexplainedPerThread = kMillisecond;
// CPU times can lag by this much: the kernel updates a running thread's at each tick, and reports a reaped child's in
// hundredths of a second.
constexpr Nanos kStaleness = 10 * kMillisecond;

}  // namespace

void CpuSampler::record_cpu(WatchedProcess& process, WatchedThread& thread, Nanos total_ns) {
  if (!thread.declared && (!thread.introduced || total_ns > thread.cpu_ns + kMicrosecond)) {
    if (const auto role = tree_.guess_role(process, thread, previous_)) tree_.record(thread, *role);
  }
  if (const auto event = JobTree::advance_cpu(process, thread, total_ns, now_)) tree_.record(thread, *event);
}

void CpuSampler::record_short_lived(WatchedProcess& process, int placeholder_tid, Nanos unexplained_ns) {
  WatchedThread& thread = JobTree::thread(process, placeholder_tid);
  record_cpu(process, thread, thread.cpu_ns + unexplained_ns);
}

void CpuSampler::sample_thread(WatchedProcess& process, WatchedThread& thread) {
  const auto times = proc_.times(process.pid, thread.label.id.tid);
  if (!times) {
    // The thread may have ended after the rings were drained, so its last events get one more pass to arrive.
    thread.active = true;
    thread.sampled_at = now_;
    if (!std::exchange(thread.may_have_unread, false)) tree_.end_thread(thread, now_);
    return;
  }
  const Nanos used = times->cpu_ns - std::exchange(thread.sampled_cpu_ns, times->cpu_ns);
  thread.active = thread.sampled_at != 0 ? used * 500 > now_ - thread.sampled_at : used > kMillisecond;
  thread.sampled_at = now_;
  record_cpu(process, thread, times->cpu_ns);
  if (!times->run_queue_ns) {
    journal_.note(now_, NoteKind::unseen, "how long threads wait for a core: this kernel does not report it");
  } else if (const Nanos waited =
                 std::min<Nanos>((*times->run_queue_ns - thread.run_queue_ns) / kMicrosecond, UINT32_MAX);
             waited > 0) {
    thread.run_queue_ns += waited * kMicrosecond;
    tree_.record(thread, {.time = now_, .kind = Kind::run_queue, .arg = static_cast<std::uint32_t>(waited)});
  }
  if (used > 0) find_children(process, thread);
}

void CpuSampler::find_children(WatchedProcess& process, const WatchedThread& thread) {
  const bool is_for_a_stage = thread.declared && thread.label.role != Role::pool;
  for (const int pid : proc_.children(process.pid, thread.label.id.tid)) {
    if (!tree_.processes.contains(pid)) to_visit_.push_back(pid);
    WatchedProcess& child = tree_.process(pid, now_);
    if (child.serves != kNoName) continue;
    process.starts_for = child.serves = is_for_a_stage ? thread.label.stage : process.serves;
  }
}

void CpuSampler::sample_threads(WatchedProcess& process, bool read_all) {
  if (read_all) {
    process.scanned_at = now_;
    for (const int tid : proc_.threads(process.pid)) JobTree::thread(process, tid);
  }
  for (auto& [tid, thread] : process.threads) {
    if (tid > 0 && !thread.ended && (read_all || thread.active) && thread.sampled_at != now_)
      sample_thread(process, thread);
  }
  // An ended thread is kept for a second, because /proc may still list it.
  std::erase_if(process.threads, [&](const auto& entry) {
    return entry.second.ended && entry.first != process.pid && entry.second.last_event + kSecond < now_;
  });
}

void CpuSampler::check_hooks(WatchedProcess& process, bool is_final) {
  if (process.has_probe) return;
  const Nanos age = now_ - process.found_at;
  if (!is_final && age >= kUsualTimeToLoadHooks && !std::exchange(process.checked_for_hooks, true)) {
    process.missing_hooks = explain_missing_hooks(proc_, process.pid);
    if (process.missing_hooks && tree_.has_nested_run())
      process.missing_hooks = "a `stallwatch run` inside this one records its job as a separate run";
  }
  if (!process.missing_hooks || (!is_final && age < kLongestTimeToLoadHooks)) return;
  journal_.note(now_, NoteKind::unseen, *process.missing_hooks);
  process.missing_hooks.reset();
}

void CpuSampler::sample_process(WatchedProcess& process, bool is_last) {
  const auto stat = proc_.stat(process.pid);
  if (!stat || stat->start_ticks != process.stat.start_ticks) {
    process.gone = true;
    check_hooks(process, true);
    return;
  }
  if (stat->name != process.stat.name) process.checked_for_hooks = false;
  process.stat = *stat;
  process.gone = stat->ended();
  const bool is_final = is_last || process.gone;
  if (!is_final && !process.has_probe && now_ - process.found_at < kTimeToDeclare) {
    for (const int tid : proc_.threads(process.pid)) find_children(process, JobTree::thread(process, tid));
    return;
  }
  check_hooks(process, is_final);

  const Nanos total = process_cpu_ns(process.pid).value_or(0);
  sample_threads(process, false);
  const Nanos unexplained = total - process.cpu_recorded_ns;
  const bool is_due = now_ - process.scanned_at >= stat->threads * kScanPeriodPerThread;
  const bool must_scan = is_final || process.scanned_at == 0 || unexplained >= stat->threads * kUnexplainedPerThread ||
                         (is_due && total != process.scanned_cpu_ns);
  if (!must_scan) return;
  process.scanned_cpu_ns = total;
  sample_threads(process, true);
  const auto running = std::ranges::count_if(process.threads | std::views::values,
                                             [](const auto& thread) { return thread.active && !thread.ended; });
  const Nanos short_lived_ns = total - process.cpu_recorded_ns - (process.gone ? 0 : running * kStaleness);
  if (short_lived_ns > kStaleness) record_short_lived(process, JobTree::kShortLivedThreads, short_lived_ns);
}

void CpuSampler::exclude_earlier_cpu_time(int pid) {
  std::vector<int> family = proc_.descendants(pid);
  family.push_back(pid);
  for (const int member : family) {
    WatchedProcess& process = tree_.process(member, 0);
    process.cpu_recorded_ns = process_cpu_ns(member).value_or(0);
    process.reaped_recorded_ns = process.stat.reaped_cpu_ns;
    process.checked_for_hooks = true;
    for (const int tid : proc_.threads(member)) {
      const ThreadTimes times = proc_.times(member, tid).value_or(ThreadTimes{});
      WatchedThread& thread = JobTree::thread(process, tid);
      thread.cpu_ns = thread.sampled_cpu_ns = times.cpu_ns;
      thread.run_queue_ns = times.run_queue_ns.value_or(0);
    }
  }
}

void CpuSampler::sample(Nanos now, bool is_last) {
  previous_ = std::exchange(now_, now);
  // Pid order visits most parents before their children, so that no child is counted both as alive and as reaped.
  to_visit_ = tree_.processes | std::views::keys | std::ranges::to<std::vector>();
  // NOLINTNEXTLINE(modernize-loop-convert): it grows as children are found
  for (std::size_t next = 0; next < to_visit_.size(); ++next)
    sample_process(tree_.processes.at(to_visit_[next]), is_last);

  for (const WatchedProcess& child : tree_.processes | std::views::values) {
    const auto parent = tree_.processes.find(child.stat.parent);
    if (child.gone && parent != tree_.processes.end()) {
      parent->second.reaped_recorded_ns +=
          child.cpu_recorded_ns + std::max(child.reaped_recorded_ns, child.stat.reaped_cpu_ns);
    }
  }
  for (WatchedProcess& process : tree_.processes | std::views::values) {
    const Nanos short_lived_ns = process.stat.reaped_cpu_ns - process.reaped_recorded_ns;
    // The children of a shim, such as pyenv's, are not a stage of the program that the shim later executes.
    if (const auto children = process.threads.find(JobTree::kShortLivedChildren);
        children != process.threads.end() && process.has_stages) {
      if (const auto role = tree_.guess_role(process, children->second, now_)) tree_.record(children->second, *role);
    }
    if (short_lived_ns <= kStaleness) continue;
    process.reaped_recorded_ns += short_lived_ns;
    record_short_lived(process, JobTree::kShortLivedChildren, short_lived_ns);
  }
}

}  // namespace stallwatch
