// Follows a run of any number of hosts incrementally, so that a live view never blocks on a long read.
#pragma once

#include <deque>

#include "runs/folder.hpp"
#include "store/followed_summary.hpp"

namespace stallwatch {

// Every method that reads throws Error if a file is unreadable.
class FollowedRun {
 public:
  explicit FollowedRun(RunLocation location);

  // These three do what FollowedSummary's methods of the same names do, for all hosts.
  bool poll();
  bool read_figures();
  bool read_points();

  // Reads the next piece of one metric's zoomed curve, which replaces any earlier zoom. Returns whether there was work.
  bool read_zoomed(const MetricKey& metric, StepRange steps);
  // Returns the zoomed curve, or null until all of it has been read.
  [[nodiscard]] const Curve* zoomed_curve(const MetricKey& metric, StepRange steps) const;

  [[nodiscard]] const RunLocation& location() const { return location_; }
  [[nodiscard]] Run run() const;
  [[nodiscard]] const Curve* curve(const MetricKey& metric) const;
  [[nodiscard]] std::int64_t count_points() const;

 private:
  struct Zoom {
    std::tuple<MetricKey, StepRange, int> of;  // The metric, the steps and the file's generation.
    Tail tail;
    Curve curve = Curve();
    bool is_whole = false;
  };

  [[nodiscard]] const FollowedSummary* host_of(const MetricKey& metric) const;

  RunLocation location_;
  bool takes_all_;
  std::vector<std::filesystem::path> listed_;  // The summaries that were in the folder at the last poll.
  std::deque<FollowedSummary> hosts_;
  std::optional<Machine> machine_;
  Zoom zoom_;
};

}  // namespace stallwatch
