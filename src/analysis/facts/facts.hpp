// Everything that is known of a run before it is judged. Rules get it as const, and read nothing else.
#pragma once

#include "analysis/facts/device.hpp"
#include "analysis/facts/limit.hpp"
#include "analysis/facts/steady.hpp"
#include "analysis/prediction/prediction.hpp"
#include "replay/demand.hpp"

namespace stallwatch {

// How the job's speed answers to each stage, channel and shared resource, by the replay.
struct Simulations {
  ReplayCheck check;
  replay::Demands demands;        // These are shares of the time.
  std::vector<Prediction> tried;  // The largest gain comes first.

  // Returns the best single change of that kind, and of that name if one is given, or null if none was tried.
  [[nodiscard]] const Prediction* best(replay::ChangeKind kind, std::string_view name = {}) const;
};

// Its parts refer to each other and to the run, which must outlive it.
struct Facts {
  explicit Facts(const Run& recorded);
  Facts(const Facts&) = delete;
  Facts& operator=(const Facts&) = delete;
  ~Facts() = default;

  const Run& run;
  Totals whole;
  Intervals steady_intervals;
  Totals steady;
  Seconds stretch;          // The verdict on speed is about this stretch.
  PipelineReport pipeline;  // It has the host's stages only, and `measured` has the GPU as a stage too.
  Measurements measured;
  std::optional<Limit> limit;        // This is the bottleneck stage by the totals alone.
  std::optional<TrainingLoop> loop;  // It is set if the phases of steps were timed.
  std::optional<DeviceView> device;
  std::optional<Simulations> replay;  // It is empty if the run's single events were not read.

  // Returns the training loop if it made enough warm steps to be judged, and otherwise null.
  [[nodiscard]] const TrainingLoop* steady_loop() const;
  // Returns the simulations if the replay passed its check, and otherwise null.
  [[nodiscard]] const Simulations* simulations() const { return replay && !replay->check.decline ? &*replay : nullptr; }
  // Whether it is an imported trace that was cut before the device's events, which come last.
  [[nodiscard]] bool lacks_device_events() const;
};

}  // namespace stallwatch
