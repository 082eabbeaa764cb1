// Tracks a job's events for the guard's rules: when it last made progress, what each thread is doing, and its losses.
// docs/guard.md defines progress. Memory is bounded by the live threads, the channels and the names.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "events/progress.hpp"
#include "timeline/names.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

struct ThreadProgress {
  Role role = Role::helper;
  NameId stage = kNoName;
  bool trains = false;

  // This includes activity that is not the job's progress, such as a daemon's queue traffic.
  std::optional<Nanos> advanced_at;
  Nanos longest_gap_ns = 0;           // The longest time between two advances, not counting waits for a queue.
  bool has_waited_for_queue = false;  // This is reset at each advance.
  // The last advance that was not progress, but that another thread may be waiting for.
  std::optional<Nanos> worked_at;
  std::optional<Nanos> polled_at;  // The last time that the thread found a queue empty or full.

  std::optional<WaitReason> waiting;
  ChannelId awaited = kNoChannel;
  std::set<ChannelId> puts_to;
  std::set<ChannelId> gets_from;

  NameId task = kNoName;  // The pool task that the thread is running.
  bool has_taken_task = false;

  std::vector<LoopRecord> loops;      // The newest comes last.
  std::vector<NameId> spans;          // These are the open spans, innermost last.
  std::map<NameId, int> spans_ended;  // Each count stops at two.
};

class ProgressMeter {
 public:
  explicit ProgressMeter(const Names& names) : names_(names) {}

  // Adds one thread's events, which must be in order.
  void add(ThreadId id, std::span<const Event> events);
  void add(ThreadId id, Advance what, NameId name, Nanos time);
  void add(ThreadId id, const LoopRecord& loop);
  void add(ThreadId id, const MetricPoint& point);

  // Call this after the rules have checked an interval.
  void forget_ended_processes();

  // Returns nothing until the job has made progress once.
  [[nodiscard]] std::optional<Nanos> progressed_at() const { return progressed_at_; }
  // Returns whether the latest progress completed a bar or drained a pool, after which the next code may take any time.
  [[nodiscard]] bool has_finished_a_part() const;
  // Returns whether the thread is in a pool's task, and another item of that work has finished since it was submitted.
  [[nodiscard]] bool is_in_advancing_pool(const ThreadProgress& thread) const;
  // Maps each process and metric whose latest value is not finite to the number of such values in a row.
  [[nodiscard]] const auto& not_finite() const { return not_finite_; }
  [[nodiscard]] const std::map<ThreadId, ThreadProgress>& threads() const { return threads_; }

 private:
  struct Channel {
    Nanos put_at = 0;
    bool is_fed_by_foreground = false;
    bool carries_results = false;
  };
  struct PoolWork {
    ChannelId tasks = kNoChannel;
    Nanos submitted_at = 0;
    Nanos finished_at = 0;
  };
  struct Bar {
    std::int64_t left = 0;
    bool has_an_end = false;
  };

  void apply(ThreadProgress& thread, const Event& event);
  void progress(ThreadProgress& thread, Nanos time, bool is_new_work = true);
  void move(ThreadProgress& thread, Nanos time, bool may_be_awaited, bool is_new_work = true);
  void move_item(ThreadProgress& thread, const Event& event);
  void end_span(ThreadProgress& thread, const Event& event);
  void finish_item(ThreadProgress& thread, Nanos time);
  void end_task(ThreadProgress& thread, Nanos time);
  Channel& channel(ChannelId id);

  const Names& names_;
  std::map<ThreadId, ThreadProgress> threads_;
  std::vector<Channel> channels_;
  std::map<NameId, PoolWork> pools_;
  std::map<NameId, Bar> bars_;
  std::map<std::pair<std::int32_t, std::string>, std::int64_t> not_finite_;
  int trainers_ = 0;
  std::optional<Nanos> progressed_at_;
  Nanos new_work_at_ = 0;
  Nanos bar_filled_at_ = -1;
  Nanos task_ended_at_ = -1;
};

}  // namespace stallwatch
