#include "replay/extract/track.hpp"

#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "events/phase.hpp"
#include "replay/extract/polling.hpp"

namespace stallwatch::replay {
namespace {

// The probe reads the CPU clock at these events. The recorder's own readings can be a tick behind.
bool bounds_work(const Event& event) {
  return (event.kind >= Kind::task_begin && event.kind <= Kind::step) || event.kind == Kind::hold ||
         event.kind == Kind::release;
}

class TrackReader {
 public:
  TrackReader(const ThreadLabel& label, Names& names, TimeRange window)
      : names_(names), window_(window), track_{.id = label.id} {
    set_stage(label.stage, label.role);
  }

  Track read(std::span<const Event> events) {
    if (events.empty()) return track_;
    const Event& first = events.front();
    track_.begin = since_ = read_at_ = std::ranges::contains(events, Kind::thread_begin, &Event::kind)
                                           ? first.time
                                           : std::min(first.time, window_.from);
    const auto first_bound = std::ranges::find_if(events, bounds_work);
    if (first_bound != events.end() ? first_bound->kind == Kind::wait_end
                                    : !std::ranges::contains(events, Kind::seen, &Event::kind))
      wait_ = {.begin = since_, .reason = WaitReason::future};
    track_.end = std::max(events.back().time, window_.to);
    for (std::size_t at = 0; at < events.size(); ++at) {
      const Event& event = events[at];
      add(event);
      const bool is_exact = at + 1 < events.size() && events[at + 1].time == event.time && bounds_work(events[at + 1]);
      if (event.kind == Kind::cpu && (is_exact || event.time - read_at_ > 50 * kMillisecond))
        read_cpu(event.time, is_exact);
      if (event.kind == Kind::thread_end) track_.end = event.time;
    }
    read_cpu(std::min(cpu_read_at_, track_.end), true);
    end_wait(track_.end, false);
    cut(track_.end);
    share_out_cpu();
    return std::move(track_);
  }

 private:
  // The operations up to `end` took this CPU time.
  struct Reading {
    std::size_t end = 0;
    double cpu_s = 0;
    bool is_exact = false;
  };

  NameId plain(NameId name) { return names_.domain(name).empty() ? name : names_.intern(std::string(names_[name])); }

  void set_stage(NameId stage, Role role) {
    is_helper_ = role == Role::helper || role == Role::pool || stage == kNoName;
    track_.is_helper = track_.is_helper && is_helper_;
    if (track_.is_helper || !is_helper_) track_.stage = plain(stage);
  }

  [[nodiscard]] Place place() const {
    return {track_.stage, phase_ != kNoName ? phase_ : spans_.empty() ? kNoName : spans_.back()};
  }
  [[nodiscard]] bool is_in_window(Nanos time) const { return time >= window_.from && time < window_.to; }

  void cut(Nanos time) {
    const Nanos begin = std::exchange(since_, std::max(time, since_));
    if (time > begin && !wait_ && !blocked_ && !is_helper_)
      track_.operations.push_back(
          {.begin = begin, .end = time, .op = {.stage = place().first, .part = place().second}});
  }

  Operation& note(const Event& event, Op op) {
    cut(event.time);
    op.stage = track_.stage;
    return track_.operations.emplace_back(event.time, event.time, op);
  }

  // Begins a wait at a barrier or for a device.
  void begin_block(Nanos time, OpKind kind) {
    cut(time);
    if (!blocked_) blocked_ = {.begin = time, .op = {.kind = kind, .stage = track_.stage}};
  }

  void end_block(Nanos time, OpKind kind) {
    if (!blocked_ || blocked_->op.kind != kind) return;
    cut(time);
    blocked_->end = time;
    track_.operations.push_back(*std::exchange(blocked_, std::nullopt));
  }

  void end_wait(Nanos time, bool timed_out) {
    // Waiting for a signal that never comes is a way to sleep.
    if (wait_ && timed_out && wait_->reason == WaitReason::condition) {
      since_ = std::exchange(wait_, std::nullopt)->begin;
      if (is_in_window(time)) track_.samples[place()].counts[static_cast<std::size_t>(Activity::sleep)] += 0.1;
    }
    cut(time);
    if (!wait_) return;
    wait_->end = time;
    wait_->next = track_.operations.size();
    if (!blocked_) track_.waits.push_back(*wait_);
    wait_.reset();
  }

  void change_span(const Event& event) {
    constexpr std::size_t kDeepest = 256;
    const bool begins = event.kind == Kind::span_begin || event.kind == Kind::call_begin;
    const NameId name = plain(event.subject);
    if (names_[name] == "barrier") {
      begins ? begin_block(event.time, OpKind::barrier) : end_block(event.time, OpKind::barrier);
      return;
    }
    cut(event.time);
    if (begins && spans_.size() < kDeepest) spans_.push_back(name);
    if (const auto open = std::ranges::find_last(spans_, name); !begins && !open.empty()) spans_.erase(open.begin());
    if (!begins && spans_.empty() && event.kind == Kind::call_end) end_item();
  }

  void end_item() {
    if (!track_.operations.empty()) track_.operations.back().ends_item = true;
  }

  void change_phase(Nanos time, Phase phase) {
    track_.trains = true;
    is_exchange(phase) ? begin_block(time, OpKind::barrier) : end_block(time, OpKind::barrier);
    cut(time);
    phase_ = names_.intern(name_of(phase));
  }

  void add(const Event& event) {
    const bool waits_for_item =
        event.kind == Kind::wait_begin && subject_is_channel(event.kind, event.arg) && event.subject != kNoChannel;
    // Workers get their first indices when all have been started.
    const bool asks_for_batch =
        waits_for_item || event.kind == Kind::task_begin || (event.kind == Kind::get && count_ > 0);
    if (asks_for_batch && std::exchange(begins_epoch_, false)) note(event, {.kind = OpKind::epoch});
    // The time that workers take to start and stop is a cost of its own, and no wait.
    if (event.kind == Kind::wait_begin && !waits_for_item && names_[phase_] == name_of(Phase::worker_start)) return;
    switch (event.kind) {
      case Kind::stage:
      case Kind::task_begin:
        cut(event.time);
        set_stage(event.subject, event.kind == Kind::stage ? static_cast<Role>(event.arg) : Role::replica);
        break;
      case Kind::span_begin:
      case Kind::span_end:
      case Kind::call_begin:
      case Kind::call_end: change_span(event); break;
      case Kind::phase:
        if (event.subject < kPhases) change_phase(event.time, static_cast<Phase>(event.subject));
        break;
      case Kind::count: count_ = event.arg; break;
      case Kind::put:
      case Kind::get:
      case Kind::miss: {
        const OpKind kind = event.kind == Kind::get   ? OpKind::get
                            : event.kind == Kind::put ? OpKind::put
                                                      : OpKind::try_put;
        if (const std::uint32_t count = std::exchange(count_, 1); count > 0 && event.subject != kNoChannel)
          note(event, {.kind = kind, .target = event.subject, .count = count}).depth_plus_one = event.arg;
        break;
      }
      case Kind::hold:
      case Kind::release:
        note(event, {.kind = event.kind == Kind::hold ? OpKind::lock : OpKind::unlock,
                     .target = event.subject,
                     .count = event.arg});
        break;
      case Kind::fact:
        begins_epoch_ =
            begins_epoch_ || (event.subject == static_cast<std::uint32_t>(TrainingField::pass) && event.arg == 0);
        break;
      case Kind::step:
      case Kind::skipped_step:
      case Kind::iteration:
        if (event.kind == Kind::iteration && track_.trains) break;
        cut(event.time);
        end_item();
        track_.steps.push_back(event.time);
        break;
      case Kind::wait_begin:
        cut(event.time);
        if (!wait_)
          wait_ = {.begin = event.time, .reason = static_cast<WaitReason>(event.arg), .subject = event.subject};
        break;
      case Kind::wait_end:
        if (!wait_) end_block(event.time, OpKind::sync);
        end_wait(event.time, event.arg != 0);
        break;
      case Kind::device_wait: begin_block(event.time, OpKind::sync); break;
      case Kind::cpu:
        unassigned_s_ += seconds(event.arg * kMicrosecond);
        cpu_read_at_ = event.time;
        if (is_in_window(event.time)) track_.cpu_s += seconds(event.arg * kMicrosecond);
        break;
      case Kind::run_queue: track_.run_queue_s += seconds(event.arg * kMicrosecond); break;
      case Kind::seen:
        if (event.subject >= kActivities || wait_ || blocked_ || !is_in_window(event.time)) break;
        ++track_.samples[place()].counts[event.subject];
        track_.samples_by_time[event.time] = {place(), static_cast<Activity>(event.subject)};
        break;
      default: break;
    }
  }

  void read_cpu(Nanos time, bool is_exact) {
    cut(time);
    read_at_ = time;
    readings_.emplace_back(track_.operations.size(), std::exchange(unassigned_s_, 0), is_exact);
  }

  [[nodiscard]] double running_share(const Operation& operation) const {
    const auto samples = track_.samples.find(operation.place());
    return samples == track_.samples.end() ? 0.9 : (samples->second.running() + 0.1) / (samples->second.all() + 0.2);
  }

  // Returns what is left. A wait for a device comes first, since it mostly spins.
  double share_out(std::span<Operation> operations, double cpu_s) const {
    double work_s = 0;
    for (const Operation& operation : operations)
      work_s += operation.op.kind == OpKind::work ? operation.length_s() * running_share(operation) : 0;
    for (Operation& operation : operations) {
      if (operation.op.kind != OpKind::sync) continue;
      operation.op.width = cpu_s - work_s > operation.length_s() / 2 ? 1 : 0;
      cpu_s = std::max(cpu_s - (operation.op.width * operation.length_s()), 0.0);
    }
    for (int round = 0; round < 3; ++round) {
      const auto claim = [&](const Operation& operation) {
        return operation.op.kind == OpKind::work
                   ? (operation.length_s() - operation.op.cpu_s) * running_share(operation)
                   : 0;
      };
      const double claims = std::ranges::fold_left(operations | std::views::transform(claim), 0.0, std::plus{});
      if (claims <= 0) break;
      const double for_each_claim = cpu_s / claims;
      for (Operation& operation : operations) {
        const double more = std::min(claim(operation) * for_each_claim, operation.length_s() - operation.op.cpu_s);
        operation.op.cpu_s += more;
        cpu_s -= more;
      }
    }
    return std::max(cpu_s, 0.0);
  }

  void share_out_cpu() {
    const std::span<Operation> operations = track_.operations;
    std::size_t begin = 0;
    double left_s = 0;
    for (const auto [end, cpu_s, is_exact] : readings_) {
      left_s = share_out(operations.subspan(begin, end - begin), cpu_s + left_s);
      // The first reading also covers time before these events.
      if (is_exact && begin > 0) track_.spun_s += left_s;
      left_s = is_exact || begin == 0 ? 0 : std::min(left_s, 0.01);
      begin = end;
    }
    for (Operation& operation : operations.subspan(begin))
      operation.op.cpu_s = operation.op.kind == OpKind::work ? operation.length_s() * running_share(operation) : 0;
  }

  Names& names_;
  TimeRange window_;
  Track track_;
  Nanos since_ = 0;
  Nanos read_at_ = 0;
  Nanos cpu_read_at_ = 0;
  double unassigned_s_ = 0;
  std::vector<Reading> readings_;
  std::optional<RecordedWait> wait_;
  std::optional<Operation> blocked_;
  std::vector<NameId> spans_;
  NameId phase_ = kNoName;
  std::uint32_t count_ = 1;
  bool begins_epoch_ = false;
  bool is_helper_ = true;
};

// Returns whether the thread's next operation, or its last, is what it waited for.
bool is_explained(const RecordedWait& wait, std::span<const Operation> operations) {
  if (wait.reason <= WaitReason::put && wait.subject != kNoChannel) return true;
  const auto is_no_work = [](const Operation& operation) { return operation.op.kind != OpKind::work; };
  const auto later = operations.subspan(wait.next, std::min<std::size_t>(operations.size() - wait.next, 8));
  const auto next = std::ranges::find_if(later, is_no_work);
  if (wait.reason == WaitReason::put) {
    const auto last = std::ranges::find_last_if(
        operations.subspan(0, wait.next).last(std::min<std::size_t>(wait.next, 8)), is_no_work);
    return (!last.empty() && last.front().op.kind == OpKind::put) ||
           (next != later.end() && next->op.kind == OpKind::put);
  }
  if (next == later.end()) return later.empty();
  if (wait.reason == WaitReason::lock)
    return next->op.kind == OpKind::lock || (next->op.is_on_channel() && next->begin - wait.end < 100 * kMicrosecond);
  return wait.reason != WaitReason::condition && wait.reason != WaitReason::join && next->op.kind == OpKind::get;
}

}  // namespace

Track read_track(ThreadEvents thread, Names& names, TimeRange window) {
  std::ranges::stable_sort(thread.events, {}, &Event::time);
  const auto [events, drains] = normalize_events(thread.events);
  Track track = TrackReader(thread.thread, names, window).read(events);
  const auto gets = std::ranges::count(events, Kind::get, &Event::kind);
  track.drains_input = drains >= 10 && gets >= 2 * std::int64_t{drains} && gets <= 1000 * std::int64_t{drains};
  return track;
}

void clip(Track& track, TimeRange window) {
  const auto inside = [&](auto& stretch) {
    const Nanos length = stretch.end - stretch.begin;
    stretch.begin = std::max(stretch.begin, window.from);
    stretch.end = std::max(std::min(stretch.end, window.to), stretch.begin);
    return length > 0 ? static_cast<double>(stretch.end - stretch.begin) / static_cast<double>(length) : 1;
  };
  double waited_s = 0;
  for (const RecordedWait& wait : track.waits) waited_s += seconds(wait.end - wait.begin);
  for (const Operation& operation : track.operations)
    waited_s += operation.op.kind == OpKind::barrier ? operation.length_s() : 0;
  if (track.spun_s > 0.5 * waited_s && 20 * waited_s > seconds(track.end - track.begin)) track.idle_width = 1;
  for (RecordedWait& wait : track.waits) {
    const bool has_an_op = is_explained(wait, track.operations);
    inside(wait);
    if (!has_an_op) track.unexplained_s += seconds(wait.end - wait.begin);
  }
  std::erase_if(track.operations, [&](const Operation& operation) {
    return operation.end <= window.from || operation.begin > window.to;
  });
  for (Operation& operation : track.operations) operation.op.cpu_s *= inside(operation);
  std::erase_if(track.steps, [&](Nanos time) { return time <= window.from || time > window.to; });
  track.run_queue_s *= inside(track);
}

}  // namespace stallwatch::replay
