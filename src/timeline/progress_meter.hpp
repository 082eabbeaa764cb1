// Follows a job's events for the guard's rules: when it last progressed, where each thread stands, and its losses.
// docs/guard.md says what is progress. Memory is bounded by the live threads, the channels and the names.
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

  std::optional<Nanos> advanced_at;   // also by what is no progress of the job's, like a daemon's queue traffic
  Nanos longest_gap_ns = 0;           // between two advances with no wait for a queue between
  bool has_waited_for_queue = false;  // since it last advanced
  std::optional<Nanos> worked_at;     // an advance that is no progress, but may be work that another thread awaits
  std::optional<Nanos> polled_at;     // it last found a queue empty or full

  std::optional<WaitReason> waiting;
  ChannelId awaited = kNoChannel;
  std::set<ChannelId> puts_to;
  std::set<ChannelId> gets_from;

  NameId task = kNoName;  // the pool's work that it is in
  bool has_taken_task = false;

  std::vector<LoopRecord> loops;      // the newest last
  std::vector<NameId> spans;          // open, the innermost last
  std::map<NameId, int> spans_ended;  // counted up to two
};

class ProgressMeter {
 public:
  explicit ProgressMeter(const Names& names) : names_(names) {}

  // One thread's events, in order.
  void add(ThreadId id, std::span<const Event> events);
  void add(ThreadId id, Advance what, NameId name, Nanos time);
  void add(ThreadId id, const LoopRecord& loop);
  void add(ThreadId id, const MetricPoint& point);

  // Call once the rules have seen an interval.
  void forget_ended_processes();

  // Empty until the job has progressed once.
  [[nodiscard]] std::optional<Nanos> progressed_at() const { return progressed_at_; }
  // Whether the latest progress filled a bar or drained a pool, which says nothing of the code that comes next.
  [[nodiscard]] bool has_finished_a_part() const;
  // Whether the thread is in a pool's task, and another item of that work has finished since the work was handed out.
  [[nodiscard]] bool is_in_advancing_pool(const ThreadProgress& thread) const;
  // By process and name, the metrics whose latest value is not finite, and how many such values came in a row.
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
