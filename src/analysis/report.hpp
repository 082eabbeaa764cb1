// Everything that a view shows: a run's measurements, and the diagnosis made from them. It holds no sentences of ours.
#pragma once

#include "analysis/finding.hpp"

namespace stallwatch {

// A part of a run whose bottleneck moves.
struct Period {
  Seconds stretch;
  Finding verdict;
  std::optional<replay::Change> best_change;
  Figure speedup;
};

// Something that could have been slow and was not looked at.
enum class Unchecked : std::uint8_t { operators, kernels, precision, compile, step_phases, settings, code, load };

struct Cost {
  double usd_per_hour = 0;
  double spent_usd = 0;
  Figure wasted_usd;
  Figure projected_usd;
  Figure usd_per_million_tokens;
};

// A part of the run's whole time.
struct RunPart {
  enum class Kind : std::uint8_t {
    startup,
    pauses,
    profiling,
    input,  // A job on the CPU waits for it. On a GPU, that is a reason for idle time.
    idle_gpu,
    idle_gpu_unexplained,
    compute,
    memory_bound,
    launch_bound,
    communication,
    other_work,  // No profile says what bounds it.
    shutdown,
  };

  Kind kind{};
  Idle idle_for{};
  double time_s = 0;
  double share = 0;
  Figure usd;
};

struct Report : Measurements {
  Finding verdict;                   // Its confidence and its stretch are always set.
  std::optional<Finding> outranked;  // This is what bounds the speed, if a danger is the verdict.
  Findings findings;                 // The one that wastes most time comes first.
  std::vector<Fix> fixes;            // The largest gain comes first.
  std::vector<Prediction> what_if;   // These simulated changes gain, but are no fix, such as a stage twice as fast.
  std::vector<Prediction> no_gain;
  std::optional<ReplayCheck> replay;
  std::optional<ReplayCheck> kernel_replay;
  std::vector<std::string> syncs;  // `whatif` can remove each of these.
  std::vector<RunPart> breakdown;
  std::vector<Period> periods;
  std::vector<Unchecked> not_checked;
  bool can_be_tuned = false;  // `stallwatch tune` has settings for this job, and has not been applied to it.
  std::optional<Cost> cost;
  std::vector<StackSample> stacks;  // These show where each thread is, in a job that hangs or ran out of memory.
};

// Whether the job failed or was killed. A server has no other end than a signal that asks for one.
bool has_died(const Measurements& measured);

// Whether it died of an error of its own, and not because it was interrupted, cancelled or preempted.
bool has_failed(const Measurements& measured);

}  // namespace stallwatch
