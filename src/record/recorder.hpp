// The recorder: drains the rings and samples the job, at a pace that keeps its own cost small.
#pragma once

#include <optional>
#include <random>

#include "record/activity_sampler.hpp"
#include "record/cpu_sampler.hpp"
#include "record/gpu_sampler.hpp"
#include "record/memory_sampler.hpp"
#include "record/resource_sampler.hpp"
#include "record/ring_drain.hpp"

namespace stallwatch {

struct Sampling {
  bool activity = true;
  bool gpus = true;
};

class Recorder {
 public:
  // `arena` may be null: the job is then only sampled. `origin` is when the run began, on the monotonic clock.
  Recorder(Journal& journal, const ArenaOwner* arena, Nanos origin, Sampling sampling);

  void watch(int pid, bool was_running);
  [[nodiscard]] bool is_watching(int pid) const { return tree_.processes.contains(pid); }

  [[nodiscard]] JobTree& tree() { return tree_; }

  // Does what is due, and returns how long to sleep.
  Nanos tick();
  // Reads what is left, with the ended job still a zombie.
  Nanos finish();

 private:
  double drain();
  [[nodiscard]] Nanos age() const;
  void close_interval(bool is_last);
  Nanos time_to_sleep(double fullest_ring, Nanos elapsed);

  Proc proc_;
  Journal& journal_;
  TickClock clock_;
  JobTree tree_{proc_, journal_};
  std::optional<RingDrain> rings_;
  CpuSampler cpu_{proc_, tree_, journal_};
  std::optional<ActivitySampler> activity_;
  ResourceSampler resources_{proc_, tree_};
  MemorySampler memory_{tree_, journal_};
  std::optional<GpuSampler> gpus_;
  Nanos interval_due_ = 0;
  Nanos activity_due_ = 0;
  Nanos detail_due_ = 0;
  Nanos own_cpu_ns_ = 0;
  std::optional<Nanos> work_began_ns_;
  double rings_per_ns_ = 0;
  std::minstd_rand jitter_;
};

}  // namespace stallwatch
