#include "timeline/summarizer.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "timeline/blame.hpp"
#include "timeline/known_frames.hpp"

namespace stallwatch {
namespace {

bool is_operation(const Event& event) { return event.kind >= Kind::task_begin && event.kind <= Kind::step; }

}  // namespace

void Summarizer::declare_channel(ChannelId id, NameId name, std::int64_t capacity) {
  channel(id).declare(name, capacity);
}

[[gnu::always_inline]] inline ChannelMeter& Summarizer::channel(ChannelId id) {
  if (id >= channels_.size()) [[unlikely]]
    channels_.resize(id + 1);
  return channels_[id];
}

[[gnu::always_inline]] inline Summarizer::Range& Summarizer::range(NameId name) {
  if (name >= ranges_.size()) [[unlikely]]
    ranges_.resize(name + 1);
  return ranges_[name];
}

void Summarizer::account(Thread& thread, Nanos time) {
  const Nanos elapsed = time - thread.since;
  if (elapsed <= 0) return;
  thread.since = time;
  if (!thread.is_replica()) return;
  StageTotals& totals = thread.stage->totals;
  totals.alive_ns += elapsed;
  if (thread.waiting) totals.wait_ns[static_cast<std::size_t>(*thread.waiting)] += elapsed;
  if (thread.call != kNoName) thread.process->helpers.in_call(thread.name, thread.call, elapsed);
}

void Summarizer::assign(Thread& thread, NameId name, Role role, Nanos time) {
  if (name == kNoName) role = Role::helper;
  if (name == thread.name && role == thread.role) return;
  account(thread, time);
  if (thread.is_replica()) thread.stage->comings_and_goings.emplace_back(time, -1);
  thread.name = name;
  thread.role = role;
  thread.stage = name == kNoName || role == Role::pool ? nullptr : &stages_[name];
  if (role == Role::pool) thread.process->helpers.declare_pool(name);
  if (thread.is_replica()) {
    Stage& stage = *thread.stage;
    stage.hooked = stage.hooked || role != Role::sampled;
    stage.in_foreground = stage.in_foreground || role != Role::background;
    stage.comings_and_goings.emplace_back(time, 1);
  }
}

void Summarizer::charge(Thread& thread, CoreTime time) {
  if (thread.role == Role::pool) range(thread.name).totals.pool_cpu_ns += time.cpu;
  if (thread.stage == nullptr) {
    thread.process->helpers.spend(thread.name, time);
    return;
  }
  StageTotals& totals = thread.stage->totals;
  (thread.is_replica() ? totals.cpu_ns : totals.helper_cpu_ns) += time.cpu;
  (thread.is_replica() ? totals.run_queue_ns : totals.helper_run_queue_ns) += time.run_queue;
  thread.process->helpers.on_core(thread.name, time.cpu);
  if (!thread.is_replica()) return;
  thread.on_core_ns += time.cpu + time.run_queue;
  totals.busiest_ns = std::max(totals.busiest_ns, thread.on_core_ns);
}

void Summarizer::add_sample(Thread& thread, const Event& event) {
  if (!thread.is_replica() || event.subject >= kActivities) return;
  const Nanos weight = event.arg * kMicrosecond;
  thread.stage->totals.seen_ns[event.subject] += weight;
  const auto activity = static_cast<Activity>(event.subject);
  if (thread.call == kNoName && (activity == Activity::native || activity == Activity::thread)) {
    thread.process->helpers.in_native_code(thread.name, weight);
  }
}

void Summarizer::end_polling(Thread& thread, const Event& event) {
  if (!thread.missed || !is_operation(event) || event.kind == Kind::count) return;
  const Event missed = *std::exchange(thread.missed, std::nullopt);
  if (!thread.is_replica() || !subject_is_channel(event.kind, event.arg) || event.subject != missed.subject) return;
  StageTotals& totals = thread.stage->totals;
  (missed.arg == static_cast<std::uint32_t>(WaitReason::put) ? totals.polling_output_ns : totals.polling_input_ns) +=
      event.time - missed.time;
}

void Summarizer::end_wait(Thread& thread, const Event& event) {
  account(thread, event.time);
  const bool timed_out = event.kind == Kind::wait_end && event.arg != 0;
  // A condition wait that times out counts as sleep. Earlier intervals have already counted part of it as a wait, so
  // this interval's wait may go negative to correct the sum.
  if (std::exchange(thread.waiting, std::nullopt) == WaitReason::condition && timed_out && thread.is_replica()) {
    const Nanos slept = thread.since - thread.waiting_since;
    thread.stage->totals.wait_ns[static_cast<std::size_t>(WaitReason::condition)] -= slept;
    thread.stage->totals.seen_ns[static_cast<std::size_t>(Activity::sleep)] += slept;
  }
}

[[gnu::always_inline]] inline void Summarizer::end_span(Thread& thread, const Event& event) {
  if (thread.spans_too_deep > 0) {
    --thread.spans_too_deep;
    return;
  }
  if (thread.spans.empty()) return;
  if (thread.spans.back().name != event.subject) [[unlikely]] {
    // Generators and coroutines interleave their spans.
    const auto open = std::ranges::find_last(thread.spans, event.subject, &OpenSpan::name);
    if (open.empty()) return;
    std::ranges::rotate(open, open.begin() + 1);
  }
  auto& [range, stage] = this->range(event.subject);
  stage = thread.name;
  const Nanos duration = std::max<Nanos>(event.time - thread.spans.back().begin, 0);
  range.is_call = event.kind == Kind::call_end ? 1 : 0;
  range.add(duration);
  range.self_ns += duration - thread.spans.back().inner_ns;
  thread.spans.pop_back();
  if (!thread.spans.empty()) thread.spans.back().inner_ns += duration;
}

void Summarizer::add_device_wait(const Thread& thread, const Event& event) {
  if (thread.is_replica()) thread.stage->totals.device_wait_ns += event.arg * kMicrosecond;
  range(event.subject).totals.add(event.arg * kMicrosecond);
}

void Summarizer::add_lap(const Thread& thread, const Event& event) {
  auto& [loop, lapped_at] = loops_.try_emplace(event.subject, LoopTotals{}, event.time).first->second;
  const Nanos duration = std::max<Nanos>(event.time - std::exchange(lapped_at, event.time), 0);
  if (event.kind == Kind::loop_begin) {
    loop.stage = names_[thread.name];
    loop.planned = event.arg;
    loop.position = 0;
  } else if (event.arg > 0) {
    loop.iterations += event.arg;
    loop.position += event.arg;
    loop.total_ns += duration;
    loop.durations.add(duration / event.arg, event.arg);
  }
}

void Summarizer::set_profiling(Thread& thread, bool is_profiling, Nanos time) {
  if (std::exchange(thread.profiles, is_profiling) == is_profiling) return;
  if (is_profiling || !profiled_) {
    profiled_ = {.from = time};
    profiled_rank_ = thread.process->rank;
    return;
  }
  profiled_->to = time;
  job_.profiled_ns += std::max<Nanos>(time - std::max(profiled_->from, begin_), 0);
}

void Summarizer::add_progress(Thread& thread, const Event& event) {
  if (event.kind == Kind::fact && event.subject == static_cast<std::uint32_t>(TrainingField::rank))
    thread.process->rank = event.arg;
  if (event.kind == Kind::fact && event.subject == static_cast<std::uint32_t>(TrainingField::profiling))
    set_profiling(thread, event.arg != 0, event.time);
  thread.process->steps.add(event, profiled_);
  thread.trains = thread.trains || event.kind == Kind::phase;
  if (event.kind != Kind::step) return;
  ++job_.steps;
  ++steps_so_far_;
  const Nanos length = event.time - std::exchange(thread.stepped_at, event.time);
  latest_step_ns_ = std::max<Nanos>(length, 0);
  job_.step_items += event.arg;
  if (thread.stage != nullptr) ++thread.stage->totals.steps;
}

[[gnu::always_inline]] inline void Summarizer::move_item(Thread& thread, const Event& event) {
  const std::uint32_t count = std::exchange(thread.next_count, 1);
  if (event.subject == kNoChannel || thread.stage == nullptr) return;
  if (event.kind == Kind::miss) thread.missed = event;
  thread.stage->on_channel = true;
  ChannelMeter& meter = channel(event.subject);
  if (!meter.has_unsettled() && event.kind != Kind::miss) unsettled_.push_back(event.subject);
  meter.add(event, thread.name, count);
}

[[gnu::always_inline]] inline void Summarizer::apply(Thread& thread, const Event& event) {
  if (thread.missed) [[unlikely]]
    end_polling(thread, event);
  switch (event.kind) {
    case Kind::stage:
      if (event.arg <= static_cast<std::uint32_t>(Role::background)) {
        assign(thread, event.subject, static_cast<Role>(event.arg), event.time);
      }
      break;
    case Kind::task_begin:
      assign(thread, event.subject, Role::replica, event.time);
      if (thread.stage != nullptr) thread.stage->totals.task_items += event.arg;
      break;
    case Kind::call_begin:
      account(thread, event.time);
      thread.call = event.subject;
      has_seen_a_call_ = true;
      if (steps_so_far_ == 0) latest_step_ns_ = event.time - std::exchange(thread.stepped_at, event.time);
      [[fallthrough]];
    case Kind::span_begin:
      if (thread.spans.size() < kDeepestSpan) {
        thread.spans.emplace_back(event.time, event.subject);
      } else {
        ++thread.spans_too_deep;
        has_left_spans_out_ = true;
      }
      break;
    case Kind::call_end:
      account(thread, event.time);
      thread.call = kNoName;
      if (thread.stage != nullptr) ++thread.stage->totals.calls;
      [[fallthrough]];
    case Kind::span_end: end_span(thread, event); break;
    case Kind::count: thread.next_count = event.arg; break;
    case Kind::put:
    case Kind::get:
    case Kind::miss: move_item(thread, event); break;
    case Kind::wait_begin:
      account(thread, event.time);
      if (event.arg < kWaitReasons) thread.waiting = static_cast<WaitReason>(event.arg);
      thread.waiting_since = thread.since;
      break;
    case Kind::gap:
      thread.spans.clear();
      thread.spans_too_deep = 0;
      thread.call = kNoName;
      [[fallthrough]];
    case Kind::wait_end: end_wait(thread, event); break;
    case Kind::step:
    case Kind::skipped_step:
    case Kind::phase:
    case Kind::rephase:
    case Kind::tokens:
    case Kind::fact: add_progress(thread, event); break;
    case Kind::loop_begin:
    case Kind::iteration: add_lap(thread, event); break;
    case Kind::device_wait: add_device_wait(thread, event); break;
    case Kind::timing: range(event.subject).totals.add(event.arg * kMicrosecond); break;
    case Kind::cpu: charge(thread, {.cpu = event.arg * kMicrosecond}); break;
    case Kind::run_queue: charge(thread, {.run_queue = event.arg * kMicrosecond}); break;
    case Kind::seen: add_sample(thread, event); break;
    default: break;
  }
}

void Summarizer::add(ThreadId id, std::span<const Event> events) {
  if (events.empty()) return;
  if (progress) progress->add(id, events);
  const auto [entry, is_new] = threads_.try_emplace(id);
  Thread& thread = entry->second;
  if (is_new) {
    thread.process = &processes_[id.pid];
    thread.since = std::max(events.front().time, begin_);
  }
  for (const Event& event : events) apply(thread, event);

  const auto last = std::ranges::find_if(events | std::views::reverse, is_operation);
  if (last != events.rend() && thread.is_replica() && last->time >= thread.stage->last.time) {
    thread.stage->last = *last;
    thread.stage->last_inside = thread.spans.empty() ? kNoName : thread.spans.back().name;
  }
  if (events.back().kind == Kind::thread_end) {
    set_profiling(thread, false, events.back().time);
    assign(thread, kNoName, Role::helper, events.back().time);
    threads_.erase(entry);
  }
}

void Summarizer::meet_child(int pid, int parent) {
  const auto known = processes_.find(parent);
  if (known != processes_.end() && known->second.rank != kNoRank) processes_[pid].rank = known->second.rank;
}

void Summarizer::add(int pid, MetricPoint& point) {
  const Process& process = processes_[pid];
  point.rank = process.rank;
  if (point.step < 0)
    point.step = process.steps.phase() || point.rank != kNoRank ? process.steps.position() : steps_so_far_;
  MetricTotals one = totals_of(point);
  // Threads are drained in turn, so a point can arrive after a newer one from another thread.
  auto& [totals, newest_ns] = metrics_[{point.name, point.rank}];
  if (point.time_ns < newest_ns) {
    one.last = totals.last;
    one.last_step = totals.last_step;
    if (std::isfinite(totals.last)) one.last_finite_step = totals.last_step;
  }
  newest_ns = std::max(newest_ns, point.time_ns);
  if (totals.count == 0) {
    totals = std::move(one);
  } else {
    merge(totals, one);
  }
}

std::string Summarizer::part_of(const StackSample& sample) const {
  const auto found = threads_.find(sample.thread);
  if (found == threads_.end()) return "";
  const Thread& thread = found->second;
  const auto phase = thread.trains ? thread.process->steps.phase() : std::nullopt;
  if (phase.value_or(Phase::startup) == Phase::startup && is_importing(sample.stack)) return kImports;
  if (phase) return name_of(*phase);
  return thread.spans.empty() ? "" : names_[thread.spans.back().name];
}

void Summarizer::add(StackSample& sample) {
  if (const auto process = processes_.find(sample.thread.pid); process != processes_.end())
    sample.rank = process->second.rank;
  if (profiled_ && sample.time_ns >= profiled_->from && sample.time_ns < profiled_->to) sample.weight_ns = 0;
  if (sample.weight_ns == 0) return;
  const auto [own, function, inside] = blame(sample.stack);
  LineTotals row{.stage = sample.stage};
  if (own != nullptr)
    row = {.stage = sample.stage, .file = own->file, .line = own->line, .function = std::string(function)};
  if (inside != nullptr) row.inside = inside->function + " in " + inside->file.substr(inside->file.rfind('/') + 1);
  row.rank = sample.rank;
  row.part = part_of(sample);
  row.known_frame = find_known_frame(sample.stack);
  auto known = std::ranges::find(lines_, row.key(), &LineTotals::key);
  if (known == lines_.end()) known = lines_.insert(known, row);
  ++known->samples;
  known->weight_ns += sample.weight_ns;
}

void Summarizer::set_allowed_cores(NameId stage, std::int64_t cores) {
  if (const auto known = stages_.find(stage); known != stages_.end()) known->second.allowed_cores = cores;
}

void Summarizer::settle() {
  for (const ChannelId id : unsettled_) channels_[id].settle();
  unsettled_.clear();
}

void Summarizer::close_processes(Totals& interval) {
  for (Thread& thread : threads_ | std::views::values) {
    account(thread, interval.end_ns);
    thread.on_core_ns = 0;
  }
  for (Process& process : processes_ | std::views::values) {
    process.helpers.share_out([&](NameId stage, CoreTime time) {
      stages_[stage].totals.helper_cpu_ns += time.cpu;
      stages_[stage].totals.helper_run_queue_ns += time.run_queue;
    });
    auto row = process.steps.close(interval.end_ns);
    if (!row) continue;
    row->rank = process.rank;
    if (const auto same = std::ranges::find(interval.ranks, row->rank, &RankTotals::rank);
        same != interval.ranks.end()) {
      merge(*same, *row);
    } else {
      interval.ranks.push_back(std::move(*row));
    }
  }
  std::erase_if(processes_, [&](auto& entry) {
    const auto thread = threads_.lower_bound({.pid = entry.first, .tid = INT32_MIN});
    return thread == threads_.end() || thread->first.pid != entry.first;
  });
}

void Summarizer::close_stages(Totals& interval) {
  for (auto& [name, stage] : stages_) {
    StageTotals totals = std::exchange(stage.totals, {});
    totals.replicas = stage.replicas_now;
    // Events arrive one ring at a time, so they can be put in time order only now.
    std::ranges::stable_sort(stage.comings_and_goings, {}, &std::pair<Nanos, int>::first);
    for (const auto& [time, change] : std::exchange(stage.comings_and_goings, {}))
      totals.replicas = std::max(totals.replicas, stage.replicas_now += change);
    const auto allowed_cores = std::exchange(stage.allowed_cores, std::nullopt);
    if (totals == StageTotals{}) continue;
    totals.allowed_cores = allowed_cores;
    totals.name = names_[name];
    totals.sampled = stage.hooked ? 0 : 1;
    totals.background = stage.hooked && !stage.in_foreground ? 1 : 0;
    totals.on_channel = stage.on_channel ? 1 : 0;
    interval.stages.push_back(std::move(totals));
  }
}

Totals Summarizer::close_interval(Nanos end) {
  settle();
  if (profiled_ && profiled_->to == TimeRange{}.to)
    job_.profiled_ns += std::max<Nanos>(end - std::max(profiled_->from, begin_), 0);
  Totals interval{.begin_ns = begin_, .end_ns = end, .covered_ns = end - begin_, .job = std::exchange(job_, {})};
  close_processes(interval);
  close_stages(interval);
  for (ChannelId id = 0; id < channels_.size(); ++id) channels_[id].close(id, names_, interval);
  for (NameId name = 0; name < ranges_.size(); ++name) {
    if (ranges_[name].totals.count == 0) continue;
    RangeTotals& range = interval.ranges.emplace_back(std::exchange(ranges_[name].totals, {}));
    range.name = names_[name];
    range.domain = names_.domain(name);
    range.stage = names_[ranges_[name].stage];
  }
  for (auto& [name, loop] : loops_) {
    LoopTotals& totals = loop.totals;
    if (totals.iterations == 0) continue;
    interval.loops.push_back(
        std::exchange(totals, {.stage = totals.stage, .planned = totals.planned, .position = totals.position}));
    interval.loops.back().name = names_[name];
  }
  for (Metric& metric : metrics_ | std::views::values) {
    if (metric.totals.count > 0) interval.metrics.push_back(metric.totals);
    metric.totals.count = 0;
  }
  interval.lines = std::exchange(lines_, {});
  sort_rows(interval);
  begin_ = end;
  return interval;
}

std::int64_t Summarizer::rank_of(int pid) const {
  const auto process = processes_.find(pid);
  return process != processes_.end() ? process->second.rank : kNoRank;
}

bool Summarizer::trains(ThreadId id) const {
  const auto thread = threads_.find(id);
  return thread != threads_.end() && thread->second.trains;
}

bool Summarizer::is_working(ThreadId id) const {
  const auto thread = threads_.find(id);
  return thread != threads_.end() && thread->second.is_replica() && !thread->second.waiting;
}

std::vector<LastEvent> Summarizer::last_events() const {
  std::vector<LastEvent> events;
  for (const auto& [name, stage] : stages_) {
    const Event& last = stage.last;
    if (!is_operation(last)) continue;
    events.push_back({.stage = names_[name],
                      .time_ns = last.time,
                      .kind = last.kind,
                      .arg = last.arg,
                      .channel = subject_is_channel(last.kind, last.arg) ? last.subject : kNoChannel,
                      .name = subject_is_name(last.kind) ? names_[last.subject] : "",
                      .inside = names_[stage.last_inside]});
  }
  std::ranges::sort(events, {}, &LastEvent::time_ns);
  return events;
}

}  // namespace stallwatch
