// A run of any number of hosts, kept up to date a piece at a time.
#pragma once

#include <deque>

#include "runs/folder.hpp"
#include "store/followed_summary.hpp"

namespace stallwatch {

// Whatever reads throws Error.
class FollowedRun {
 public:
  explicit FollowedRun(RunLocation location);

  // As FollowedSummary's, for all hosts.
  bool look();
  bool read_figures();
  bool read_points();

  // Reads a piece of a close look at one metric, which takes the place of any other.
  bool read_closely(const MetricKey& metric, StepRange steps);
  // Null until it is whole.
  [[nodiscard]] const Curve* close_look(const MetricKey& metric, StepRange steps) const;

  [[nodiscard]] const RunLocation& location() const { return location_; }
  [[nodiscard]] Run run() const;
  [[nodiscard]] const Curve* curve(const MetricKey& metric) const;
  [[nodiscard]] std::int64_t count_points() const;

 private:
  struct CloseLook {
    std::tuple<MetricKey, StepRange, int> of;  // and the file's edition
    Tail tail;
    Curve curve = Curve();
    bool is_whole = false;
  };

  [[nodiscard]] const FollowedSummary* host_of(const MetricKey& metric) const;

  RunLocation location_;
  bool takes_all_;
  std::vector<std::filesystem::path> listed_;  // in its folder, at the last look
  std::deque<FollowedSummary> hosts_;
  std::optional<Machine> machine_;
  CloseLook close_;
};

}  // namespace stallwatch
