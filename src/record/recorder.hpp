// The recorder drains the rings and samples the job, at a rate that keeps its own overhead small.
#pragma once

#include <optional>
#include <random>

#include "record/activity_sampler.hpp"
#include "record/cpu_sampler.hpp"
#include "record/gpu_sampler.hpp"
#include "record/memory_sampler.hpp"
#include "record/profile_taker.hpp"
#include "record/resource_sampler.hpp"
#include "record/ring_drain.hpp"

namespace stallwatch {

struct Sampling {
  bool activity = true;
  bool gpus = true;
};

class Recorder {
 public:
  // If `arena` is null, the job is only sampled. `origin` is the run's start on the monotonic clock.
  Recorder(Journal& journal, const ArenaOwner* arena, Nanos origin, Sampling sampling,
           ProfileTaker* profiles = nullptr);

  void watch(int pid, bool was_running);
  [[nodiscard]] bool is_watching(int pid) const { return tree_.processes.contains(pid); }

  [[nodiscard]] JobTree& tree() { return tree_; }

  // Does the work that is due, and returns how long to sleep.
  Nanos tick();
  // Reads what is left while the ended job is still a zombie, and returns the run's length.
  Nanos finish();

 private:
  double drain();
  [[nodiscard]] Nanos age() const;
  void close_interval(bool is_last);
  Nanos time_to_sleep(double fullest_ring, Nanos elapsed);

  Proc proc_;
  Journal& journal_;
  ProfileTaker* profiles_;
  TickClock clock_;
  JobTree tree_{proc_, journal_};
  std::optional<RingDrain> rings_;
  CpuSampler cpu_{proc_, tree_, journal_};
  std::optional<ActivitySampler> activity_;
  ResourceSampler resources_{proc_, tree_, journal_.summarizer};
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
