// One thread's record, cut into deeds.
#pragma once

#include <array>

#include "replay/workload.hpp"
#include "timeline/detail.hpp"

namespace stallwatch::replay {

inline double seconds(Nanos time) { return static_cast<double>(time) / kSecond; }

// Samples of what a thread was doing, counted by Activity.
struct Looks {
  std::array<double, kActivities> counts{};

  [[nodiscard]] double of(std::initializer_list<Activity> activities) const {
    double sum = 0;
    for (const Activity activity : activities) sum += counts[static_cast<std::size_t>(activity)];
    return sum;
  }
  [[nodiscard]] double all() const { return std::ranges::fold_left(counts, 0.0, std::plus{}); }
  [[nodiscard]] double running() const { return of({Activity::python, Activity::native}); }
};

// The stage, and the part of it.
using Place = std::pair<NameId, NameId>;

struct Deed {
  Nanos begin = 0;
  Nanos end = 0;
  Op op;  // of work, cpu_s is all of the thread's own CPU time until the costs are split
  std::uint32_t depth_plus_one = 0;
  bool ends_item = false;  // a step, a lap or a model's call

  [[nodiscard]] double length_s() const { return static_cast<double>(end - begin) / kSecond; }
  [[nodiscard]] Place place() const { return {op.stage, op.part}; }
};

struct Waited {
  Nanos begin = 0;
  Nanos end = 0;
  WaitReason reason{};
  std::uint32_t subject = 0;
  std::size_t next = 0;  // the deed after it
};

struct Track {
  ThreadId id;
  NameId stage = kNoName;  // its last
  bool assists = true;     // it was never more than a helper: only its puts and gets are deeds
  bool trains = false;
  bool drains_input = false;
  Nanos begin = 0;
  Nanos end = 0;
  std::vector<Deed> deeds;  // the targets are the run's own ids
  std::vector<Waited> waits;
  std::vector<Nanos> steps;  // or laps
  std::map<Place, Looks> looks;
  std::map<Nanos, std::pair<Place, Activity>> looks_by_time;
  double cpu_s = 0;
  double run_queue_s = 0;
  double spun_s = 0;  // CPU time inside its waits
  double unexplained_s = 0;
  double idle_width = 0;
};

inline bool has(const Track& track, Act act) {
  return std::ranges::any_of(track.deeds, [&](const Deed& deed) { return deed.op.act == act; });
}

// Names are those of `names`, without their domains. Samples count only within `window`.
Track read_track(ThreadEvents thread, Names& names, TimeRange window);

// Cuts it to the window.
void clip(Track& track, TimeRange window);

}  // namespace stallwatch::replay
