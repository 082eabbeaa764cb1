// Aggregates events into totals for one interval at a time, in bounded memory.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "timeline/channel_meter.hpp"
#include "timeline/helper_meter.hpp"
#include "timeline/names.hpp"
#include "timeline/progress_meter.hpp"
#include "timeline/run.hpp"
#include "timeline/step_meter.hpp"

namespace stallwatch {

class Summarizer {
 public:
  explicit Summarizer(const Names& names) : names_(names) {}

  void declare_channel(ChannelId id, NameId name, std::int64_t capacity);

  // Adds events from one thread, which must be in time order.
  void add(ThreadId id, std::span<const Event> events);
  // These fill in the rank. A point with a negative step also gets the current step number.
  void add(int pid, MetricPoint& point);
  void add(StackSample& sample);
  // A child inherits its parent's rank until it reports its own.
  void meet_child(int pid, int parent);
  // Sets how many cores the CPU affinity of a stage's working threads allows in this interval.
  void set_allowed_cores(NameId stage, std::int64_t cores);
  // Call this once every thread's events up to the same moment have been added.
  void settle();
  Totals close_interval(Nanos end);

  [[nodiscard]] std::int64_t rank_of(int pid) const;
  [[nodiscard]] bool trains(ThreadId id) const;
  // Returns whether the thread is a replica of a stage and is not in a recorded wait.
  [[nodiscard]] bool is_working(ThreadId id) const;
  // Returns whether a training step or a model call has been seen.
  [[nodiscard]] bool has_seen_work() const { return steps_so_far_ > 0 || has_seen_a_call_; }
  // Returns the time between one thread's last two steps, or else its last two model calls.
  [[nodiscard]] Nanos latest_step_ns() const { return latest_step_ns_; }
  [[nodiscard]] std::int64_t profiled_rank() const { return profiled_rank_; }
  [[nodiscard]] bool has_left_spans_out() const { return has_left_spans_out_; }
  [[nodiscard]] std::vector<LastEvent> last_events() const;

  std::optional<ProgressMeter> progress;  // This is set only when the guard's rules need it.

 private:
  static constexpr std::size_t kDeepestSpan = 256;

  struct Stage {
    StageTotals totals;
    std::int64_t replicas_now = 0;  // This is the count at the start of the interval.
    std::vector<std::pair<Nanos, int>> comings_and_goings;
    std::optional<std::int64_t> allowed_cores;
    bool hooked = false;
    bool in_foreground = false;
    bool on_channel = false;
    Event last;
    NameId last_inside = kNoName;
  };
  struct OpenSpan {
    Nanos begin;
    NameId name;
    Nanos inner_ns = 0;
  };
  struct Process {
    HelperMeter helpers;
    StepMeter steps;
    std::int64_t rank = kNoRank;
  };
  struct Range {
    RangeTotals totals;
    NameId stage = kNoName;
  };
  // An interval's end resets only the count, so that a late point can still be told from the last one.
  struct Metric {
    MetricTotals totals;
    Nanos newest_ns = std::numeric_limits<Nanos>::min();
  };

  struct Loop {
    LoopTotals totals;
    Nanos lapped_at = 0;
  };
  struct Thread {
    Process* process = nullptr;
    Stage* stage = nullptr;  // This is null for a helper thread that belongs to no single stage.
    NameId name = kNoName;   // This names the thread's stage, or the call that it serves.
    Role role = Role::helper;
    Nanos since = 0;  // The thread's time has been accounted for up to this point.
    std::optional<WaitReason> waiting;
    Nanos waiting_since = 0;
    NameId call = kNoName;
    std::optional<Event> missed;  // This is set if the thread's last operation was a failed poll of a channel.
    std::uint32_t next_count = 1;
    Nanos on_core_ns = 0;  // This covers the current interval only.
    std::vector<OpenSpan> spans;
    std::size_t spans_too_deep = 0;
    Nanos stepped_at = 0;
    bool trains = false;
    bool profiles = false;

    [[nodiscard]] bool is_replica() const { return role != Role::helper && role != Role::pool; }
  };

  void apply(Thread& thread, const Event& event);
  void account(Thread& thread, Nanos time);
  void assign(Thread& thread, NameId name, Role role, Nanos time);
  void charge(Thread& thread, CoreTime time);
  void add_sample(Thread& thread, const Event& event);
  void end_polling(Thread& thread, const Event& event);
  void end_wait(Thread& thread, const Event& event);
  void end_span(Thread& thread, const Event& event);
  void move_item(Thread& thread, const Event& event);
  void add_device_wait(const Thread& thread, const Event& event);
  void add_lap(const Thread& thread, const Event& event);
  void add_progress(Thread& thread, const Event& event);
  void set_profiling(Thread& thread, bool is_profiling, Nanos time);
  [[nodiscard]] std::string part_of(const StackSample& sample) const;
  ChannelMeter& channel(ChannelId id);
  Range& range(NameId name);
  void close_processes(Totals& interval);
  void close_stages(Totals& interval);

  const Names& names_;
  Nanos begin_ = 0;
  JobTotals job_;
  std::int64_t steps_so_far_ = 0;
  Nanos latest_step_ns_ = 0;
  std::optional<TimeRange> profiled_;
  std::int64_t profiled_rank_ = kNoRank;
  bool has_seen_a_call_ = false;
  bool has_left_spans_out_ = false;
  std::map<ThreadId, Thread> threads_;
  std::map<std::int32_t, Process> processes_;
  std::unordered_map<NameId, Stage> stages_;
  std::vector<ChannelMeter> channels_;
  std::vector<ChannelId> unsettled_;
  std::vector<Range> ranges_;  // This is indexed by NameId.
  std::map<NameId, Loop> loops_;
  std::map<std::pair<std::string, std::int64_t>, Metric> metrics_;
  std::vector<LineTotals> lines_;
};

}  // namespace stallwatch
