#include "timeline/progress_meter.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "events/serving.hpp"

namespace stallwatch {
namespace {

constexpr std::size_t kMostLoops = 512;  // This limit and the next apply to each thread.
constexpr std::size_t kDeepestSpan = 256;

void note_advance(ThreadProgress& thread, Nanos time) {
  if (!std::exchange(thread.has_waited_for_queue, false) && thread.advanced_at)
    thread.longest_gap_ns = std::max(thread.longest_gap_ns, time - *thread.advanced_at);
  thread.advanced_at = time;
}

}  // namespace

ProgressMeter::Channel& ProgressMeter::channel(ChannelId id) {
  if (id >= channels_.size()) channels_.resize(id + 1);
  return channels_[id];
}

void ProgressMeter::progress(ThreadProgress& thread, Nanos time, bool is_new_work) {
  note_advance(thread, time);
  progressed_at_ = std::max(progressed_at_.value_or(0), time);
  if (is_new_work) new_work_at_ = std::max(new_work_at_, time);
}

// A heartbeat or a logger keeps going while a job is stuck. So queue traffic, spans, metrics and requests do not count
// as progress in a daemon thread, nor in any other thread beside a training loop.
void ProgressMeter::move(ThreadProgress& thread, Nanos time, bool may_be_awaited, bool is_new_work) {
  const bool is_daemon = thread.role == Role::background;
  if (thread.trains || (!is_daemon && trainers_ == 0)) return progress(thread, time, is_new_work);
  note_advance(thread, time);
  if (may_be_awaited || !is_daemon) thread.worked_at = time;
}

void ProgressMeter::move_item(ThreadProgress& thread, const Event& event) {
  if (event.subject == kNoChannel) return;
  Channel& used = channel(event.subject);
  const bool is_put = event.kind == Kind::put;
  (is_put ? thread.puts_to : thread.gets_from).insert(event.subject);
  if (is_put) {
    used.put_at = std::max(used.put_at, event.time);
    used.is_fed_by_foreground = used.is_fed_by_foreground || thread.role != Role::background;
    used.carries_results = used.carries_results || thread.task != kNoName;
  } else if (thread.task != kNoName && !std::exchange(thread.has_taken_task, true)) {
    pools_[thread.task].tasks = event.subject;
  }
  // The parent's ring may be read before the worker's, so a result is also recognized by who takes it.
  const bool is_a_result = !is_put && thread.task == kNoName && (used.carries_results || used.put_at == 0);
  move(thread, event.time, !is_put && used.is_fed_by_foreground, !is_a_result);
}

void ProgressMeter::end_span(ThreadProgress& thread, const Event& event) {
  if (const auto open = std::ranges::find_last(thread.spans, event.subject); !open.empty())
    thread.spans.erase(open.begin());
  int& times = thread.spans_ended[event.subject];
  times = std::min(times + 1, 2);
  event.kind == Kind::call_end ? progress(thread, event.time) : move(thread, event.time, true);
}

void ProgressMeter::finish_item(ThreadProgress& thread, Nanos time) {
  progress(thread, time, false);
  if (thread.task == kNoName) return;
  Nanos& finished_at = pools_[thread.task].finished_at;
  finished_at = std::max(finished_at, time);
}

void ProgressMeter::end_task(ThreadProgress& thread, Nanos time) {
  finish_item(thread, time);
  thread.task = kNoName;
  task_ended_at_ = std::max(task_ended_at_, time);
}

void ProgressMeter::apply(ThreadProgress& thread, const Event& event) {
  switch (event.kind) {
    case Kind::stage:
      thread.role = static_cast<Role>(event.arg);
      thread.stage = event.subject;
      thread.task = kNoName;
      break;
    case Kind::task_begin:
      thread.role = Role::replica;
      thread.stage = thread.task = event.subject;
      thread.has_taken_task = false;
      break;
    case Kind::task_end: end_task(thread, event.time); break;
    case Kind::span_begin:
    case Kind::call_begin:
      if (thread.spans.size() < kDeepestSpan) thread.spans.push_back(event.subject);
      break;
    case Kind::span_end:
    case Kind::call_end: end_span(thread, event); break;
    case Kind::put:
    case Kind::get: move_item(thread, event); break;
    case Kind::miss: thread.polled_at = event.time; break;
    case Kind::wait_begin:
      if (event.arg >= kWaitReasons) break;
      thread.waiting = static_cast<WaitReason>(event.arg);
      thread.awaited = subject_is_channel(event.kind, event.arg) ? event.subject : kNoChannel;
      thread.has_waited_for_queue = thread.has_waited_for_queue || subject_is_channel(event.kind, event.arg);
      break;
    case Kind::gap:
      // Events were dropped, so the thread was busy and its open spans may have ended.
      move(thread, event.time, true);
      thread.spans.clear();
      thread.task = kNoName;
      [[fallthrough]];
    case Kind::wait_end: thread.waiting.reset(); break;
    case Kind::step:
    case Kind::skipped_step: progress(thread, event.time); break;
    case Kind::phase: trainers_ += std::exchange(thread.trains, true) ? 0 : 1; break;
    case Kind::loop_begin: bars_[event.subject] = {.left = event.arg, .has_an_end = event.arg > 0}; break;
    case Kind::iteration: {
      if (event.arg == 0) break;
      progress(thread, event.time);
      Bar& bar = bars_[event.subject];
      bar.left -= event.arg;
      if (bar.has_an_end && bar.left <= 0) bar_filled_at_ = std::max(bar_filled_at_, event.time);
      break;
    }
    case Kind::timing:
      if (names_.domain(event.subject) == kRequestService) move(thread, event.time, false);
      break;
    default: break;
  }
}

void ProgressMeter::add(ThreadId id, std::span<const Event> events) {
  ThreadProgress& thread = threads_[id];
  for (const Event& event : events) apply(thread, event);
  if (events.empty() || events.back().kind != Kind::thread_end) return;
  trainers_ -= thread.trains ? 1 : 0;
  threads_.erase(id);
}

void ProgressMeter::add(ThreadId id, Advance what, NameId name, Nanos time) {
  ThreadProgress& thread = threads_[id];
  switch (what) {
    case Advance::mark: return move(thread, time, true);
    case Advance::queue: return move(thread, time, false);
    case Advance::pool_item: return finish_item(thread, time);
    case Advance::tasks_submitted: pools_[name].submitted_at = time; return;
    case Advance::task_began:
      thread.task = name;
      thread.has_taken_task = true;
      return;
    case Advance::task_ended: return end_task(thread, time);
    default: return progress(thread, time);
  }
}

void ProgressMeter::add(ThreadId id, const LoopRecord& loop) {
  std::vector<LoopRecord>& loops = threads_[id].loops;
  std::erase(loops, loop);
  if (loops.size() == kMostLoops) loops.erase(loops.begin());
  loops.push_back(loop);
}

void ProgressMeter::add(ThreadId id, const MetricPoint& point) {
  if (!point.name.starts_with("auto/")) move(threads_[id], point.time_ns, true);
  if (!std::isfinite(point.value)) {
    ++not_finite_[{id.pid, point.name}];
  } else if (!not_finite_.empty()) {
    not_finite_.erase({id.pid, point.name});
  }
}

void ProgressMeter::forget_ended_processes() {
  std::erase_if(not_finite_, [&](const auto& entry) {
    const auto thread = threads_.lower_bound({.pid = entry.first.first, .tid = INT32_MIN});
    return thread == threads_.end() || thread->first.pid != entry.first.first;
  });
}

bool ProgressMeter::has_finished_a_part() const {
  if (std::ranges::any_of(threads_, [](const auto& entry) { return entry.second.task != kNoName; })) return false;
  // Beside a training loop, a pool may be a logger's, whose last task ends just after the loop gets stuck.
  return bar_filled_at_ >= new_work_at_ || (trainers_ == 0 && task_ended_at_ >= new_work_at_);
}

bool ProgressMeter::is_in_advancing_pool(const ThreadProgress& thread) const {
  const auto found = pools_.find(thread.task);
  if (found == pools_.end()) return false;
  const PoolWork& work = found->second;
  return work.finished_at > (work.tasks != kNoChannel ? channels_[work.tasks].put_at : work.submitted_at);
}

}  // namespace stallwatch
