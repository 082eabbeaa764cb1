#include "record/thread_inspector.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <format>
#include <ranges>

#include "events/clock.hpp"
#include "system/wait_reader.hpp"

namespace stallwatch {
namespace {

using RawFrame = PythonStackReader::RawFrame;

// A job may idle until one of these signals arrives. It handles other signals only in order to exit.
constexpr std::uint64_t kWakingSignals =
    (1U << (SIGHUP - 1)) | (1U << (SIGUSR1 - 1)) | (1U << (SIGUSR2 - 1)) | (1U << (SIGALRM - 1));

// Sets the view's keys and loop from the thread's Python stack.
void find_python_loop(ThreadView& view, PythonStackReader& reader, std::uint64_t state,
                      const std::vector<LoopRecord>& loops) {
  constexpr int kTries = 16;  // A running thread's stack changes while we read it.
  std::vector<RawFrame> frames;
  std::optional<Stack> stack;
  for (int tries = 0; !stack && tries < kTries; ++tries) stack = reader.read(state, &frames);
  if (!stack) return;
  view.is_a_timer =
      std::ranges::any_of(*stack, [](const Frame& frame) { return frame.file.ends_with("/tqdm/_monitor.py"); });
  for (std::size_t depth = 0; depth < frames.size(); ++depth) {
    const Frame& frame = (*stack)[depth];
    const std::int64_t offset = frames[depth].instruction;
    std::uint64_t callers = 0;
    for (std::size_t outer = depth + 1; outer < frames.size(); ++outer)
      callers = add_caller(callers, frames[outer].code, (*stack)[outer].line);
    view.keys.push_back(add_caller(callers, frames[depth].code, frame.line));
    const LoopRecord* innermost = nullptr;
    for (const LoopRecord& loop : loops) {
      const bool is_in =
          loop.code == frames[depth].code && loop.callers == callers && offset >= loop.begin && offset < loop.end;
      if (is_in && (innermost == nullptr || loop.size < innermost->size)) innermost = &loop;
    }
    if (view.loop || innermost == nullptr) continue;
    view.loop = {.place = std::format("the loop at {}:{}", std::filesystem::path(frame.file).filename().string(),
                                      innermost->line),
                 .key = view.keys.back(),
                 .is_open_ended = innermost->fetch_begin == innermost->fetch_end ||
                                  (offset >= innermost->fetch_begin && offset < innermost->fetch_end)};
  }
}

// A native thread's stack cannot be read, but a span that has already repeated must be in a loop.
void find_repeated_span(ThreadView& view, const ThreadProgress& thread, const Names& names) {
  for (const NameId span : thread.spans) {
    view.keys.push_back(span);
    if (const auto ended = thread.spans_ended.find(span); ended != thread.spans_ended.end() && ended->second > 1)
      view.loop = {.place = std::format("the span '{}'", names[span]), .key = span};
  }
}

Nanos age_of(const ProcessStat& process) {
  return read_clock(CLOCK_BOOTTIME) - (process.start_ticks * (kSecond / sysconf(_SC_CLK_TCK)));
}

ThreadKind kind_of_thread(const WatchedProcess& process, int tid, Role role) {
  if (tid == process.pid)
    return process.is_python_program || !process.stack_reader ? ThreadKind::main : ThreadKind::foreground;
  if (role == Role::background) return ThreadKind::daemon;
  // In a native program, a library's threads cannot be told from the program's own.
  return role != Role::replica && process.stack_reader ? ThreadKind::library : ThreadKind::foreground;
}

// A thread that waits for the GIL, or for a library's native thread pool, counts as working.
void count_native_work(std::span<ThreadView> process) {
  const bool has_busy_pool = std::ranges::any_of(
      process, [](const ThreadView& view) { return view.kind == ThreadKind::library && view.computes; });
  for (ThreadView& view : process) {
    if (view.wait.kind != ThreadWait::Kind::thread || view.reason || view.kind == ThreadKind::library) continue;
    view.computes = view.computes || has_busy_pool;
    if (view.computes) view.wait = {.kind = ThreadWait::Kind::running};
  }
}

}  // namespace

ThreadInspector::CoreUse ThreadInspector::read_core_use(ThreadId id, Nanos now, const ProgressMeter& progress) const {
  CoreUse use{.times = proc_.times(id.pid, id.tid).value_or(ThreadTimes{}), .read_at = now};
  const auto found = core_use_.find(id);
  if (found == core_use_.end() || found->second.read_at < progress.progressed_at()) return use;
  const CoreUse& before = found->second;
  if (before.read_at == now) return before;  // A second rule is inspecting the same interval.
  const Nanos cpu_ns = use.times.cpu_ns - before.times.cpu_ns;
  const Nanos queued_ns = use.times.run_queue_ns.value_or(0) - before.times.run_queue_ns.value_or(0);
  use.ran_at = cpu_ns > 0 ? now : before.ran_at;
  // On an overloaded machine a computing thread gets little CPU time, but is runnable nearly all the time.
  use.computes = 10 * cpu_ns > now - before.read_at || 4 * (cpu_ns + queued_ns) > 3 * (now - before.read_at);
  return use;
}

bool ThreadInspector::loads_batches(const ThreadProgress& thread) const {
  return !thread.trains && thread.role == Role::replica &&
         (names_[thread.stage] == kLoader || names_[thread.stage] == kEvaluationLoader);
}

void ThreadInspector::describe_work(ThreadView& view, const ThreadProgress& thread,
                                    const ProgressMeter& progress) const {
  view.trains = thread.trains;
  view.is_worker = loads_batches(thread) || (thread.task != kNoName && !thread.trains);
  view.has_advanced = thread.advanced_at.has_value();
  view.reason = thread.waiting;
  if (thread.task != kNoName) view.keys.push_back(thread.task);
  if (!view.loop && progress.is_in_advancing_pool(thread))
    view.loop = {.place = std::format("the pool's work on '{}'", names_[thread.task]), .key = thread.task};
  if (!thread.waiting || thread.awaited == kNoChannel) return;
  for (const auto& [id, other] : progress.threads()) {
    const auto& other_end = thread.waiting == WaitReason::get ? other.puts_to : other.gets_from;
    if (id != view.id && other_end.contains(thread.awaited)) view.partners.push_back(id);
  }
}

std::vector<ThreadView> ThreadInspector::inspect(const ProgressMeter& progress, Nanos now, Nanos since) {
  constexpr Nanos kClockSlack = 100 * kMillisecond;
  std::vector<ThreadView> views;
  if (std::ranges::none_of(tree_.processes | std::views::values, &WatchedProcess::has_probe)) return views;
  WaitReader waits(proc_, tree_.pids());
  std::map<ThreadId, CoreUse> core_use;
  const ThreadProgress unheard;
  for (auto& [pid, process] : tree_.processes) {
    const std::size_t first = views.size();
    const ThreadView of_process{
        .parent_pid = process.stat.parent,
        .has_hooks = process.has_probe,
        .is_new = age_of(process.stat) < now - progress.progressed_at().value_or(0) + kClockSlack,
        .awaits_signals = (proc_.caught_signals(pid) & kWakingSignals) != 0};
    for (const int tid : proc_.threads(pid)) {
      ThreadView view = of_process;
      view.id = {.pid = pid, .tid = tid};
      view.wait = waits.wait_of(pid, tid);
      if (std::string_view("?ZX").contains(proc_.thread_state(pid, tid))) continue;
      const auto heard = progress.threads().find(view.id);
      const ThreadProgress& thread = heard != progress.threads().end() ? heard->second : unheard;
      view.kind = kind_of_thread(process, tid, thread.role);
      const CoreUse& use = core_use[view.id] = read_core_use(view.id, now, progress);
      view.wakes = use.ran_at > since;
      view.computes = use.computes;
      view.polls_a_queue = thread.polled_at > since;
      view.is_working = thread.worked_at > since;
      // A secondary thread may have a long period of its own, such as one that logs once a minute.
      const bool is_within_its_period = view.kind != ThreadKind::main && !thread.trains && thread.task == kNoName &&
                                        thread.advanced_at > now - (2 * thread.longest_gap_ns);
      view.is_moving = thread.advanced_at > since || is_within_its_period;

      const auto known = process.threads.find(tid);
      const std::uint64_t state = known != process.threads.end() ? known->second.python_state : 0;
      if (state != 0 && process.stack_reader) {
        find_python_loop(view, *process.stack_reader, state, thread.loops);
      } else {
        view.is_a_timer = view.kind == ThreadKind::library;
        find_repeated_span(view, thread, names_);
      }
      describe_work(view, thread, progress);
      views.push_back(std::move(view));
    }
    count_native_work(std::span(views).subspan(first));
  }
  core_use_ = std::move(core_use);
  return views;
}

}  // namespace stallwatch
