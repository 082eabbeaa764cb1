// Reads one thread's events into a Track: its operations in time order, its waits and its samples.
#pragma once

#include <array>

#include "replay/workload.hpp"
#include "timeline/detail.hpp"

namespace stallwatch::replay {

inline double seconds(Nanos time) { return static_cast<double>(time) / kSecond; }

// These are samples of what a thread was doing, counted by Activity.
struct SampleCounts {
  std::array<double, kActivities> counts{};

  [[nodiscard]] double of(std::initializer_list<Activity> activities) const {
    double sum = 0;
    for (const Activity activity : activities) sum += counts[static_cast<std::size_t>(activity)];
    return sum;
  }
  [[nodiscard]] double all() const { return std::ranges::fold_left(counts, 0.0, std::plus{}); }
  [[nodiscard]] double running() const { return of({Activity::python, Activity::native}); }
};

// A place is a stage and a part of that stage.
using Place = std::pair<NameId, NameId>;

struct Operation {
  Nanos begin = 0;
  Nanos end = 0;
  Op op;  // Until the costs are split, a work op's cpu_s is all of the thread's own CPU time.
  std::uint32_t depth_plus_one = 0;
  bool ends_item = false;  // It ends a step, an iteration or a model's call.

  [[nodiscard]] double length_s() const { return static_cast<double>(end - begin) / kSecond; }
  [[nodiscard]] Place place() const { return {op.stage, op.part}; }
};

struct RecordedWait {
  Nanos begin = 0;
  Nanos end = 0;
  WaitReason reason{};
  std::uint32_t subject = 0;
  std::size_t next = 0;  // This indexes the operation that follows it.
};

struct Track {
  ThreadId id;
  NameId stage = kNoName;  // This is the last stage that it served.
  bool is_helper = true;   // It was only ever a helper, so only its puts and gets are operations.
  bool trains = false;
  bool drains_input = false;
  Nanos begin = 0;
  Nanos end = 0;
  std::vector<Operation> operations;  // Their targets are still the run's own ids.
  std::vector<RecordedWait> waits;
  std::vector<Nanos> steps;  // These are the ends of its steps or iterations.
  std::map<Place, SampleCounts> samples;
  std::map<Nanos, std::pair<Place, Activity>> samples_by_time;
  double cpu_s = 0;
  double run_queue_s = 0;
  double spun_s = 0;  // It used this much CPU time inside its waits.
  double unexplained_s = 0;
  double idle_width = 0;
};

inline bool has(const Track& track, OpKind kind) {
  return std::ranges::any_of(track.operations, [&](const Operation& operation) { return operation.op.kind == kind; });
}

// Names are those of `names`, without their domains. Samples count only within `window`.
Track read_track(ThreadEvents thread, Names& names, TimeRange window);

// Cuts the track to the window.
void clip(Track& track, TimeRange window);

}  // namespace stallwatch::replay
