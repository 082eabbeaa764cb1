// Takes the work out of a window of single events.
#pragma once

#include <optional>
#include <set>

#include "replay/workload.hpp"
#include "timeline/detail.hpp"

namespace stallwatch::replay {

// What the totals have shown.
struct ReplayConfig {
  TimeRange window;
  Totals totals;               // of about that time
  std::set<std::string> flow;  // the stages that the job waits for; the others only take cores and locks
  std::string pacer;           // one of them
  std::map<ChannelId, Channel> channels;
  bool trains = false;
  double device_busy = 0;  // as a share of the time; 0 if not known
  std::optional<std::int64_t> tensors_per_batch;
};

// The detail should reach past the window at both ends. Empty if the pacer does nothing in it.
std::optional<Workload> extract(Detail detail, const ReplayConfig& brief);

}  // namespace stallwatch::replay
