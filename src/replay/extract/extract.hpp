// Extracts a Workload from the events of one window of a run.
#pragma once

#include <optional>
#include <set>

#include "replay/workload.hpp"
#include "timeline/detail.hpp"

namespace stallwatch::replay {

// This is what the run's totals say about the job, which its events alone do not.
struct ReplayConfig {
  TimeRange window;
  Totals totals;               // These cover about the same time as the window.
  std::set<std::string> flow;  // The job waits for these stages. The others only take cores and locks.
  std::string pacer;           // This stage of `flow` marks the job's progress.
  std::map<ChannelId, Channel> channels;
  bool trains = false;
  double device_busy = 0;  // This is a share of the time, or 0 if it is not known.
  std::optional<std::int64_t> tensors_per_batch;
  std::optional<std::int64_t> trainer_threads;  // This is the size of torch's pool, if the model runs on the CPU.
  bool has_fixed_threads = false;               // An environment variable sets the size of library pools.
};

// The detail should reach past the window at both ends. Returns nothing if the pacer does no work in the window.
std::optional<Workload> extract(Detail detail, const ReplayConfig& config);

}  // namespace stallwatch::replay
