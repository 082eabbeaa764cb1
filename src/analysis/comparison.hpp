// What changed from one run to another, and whether the change in speed is beyond noise.
#pragma once

#include "analysis/report.hpp"

namespace stallwatch {

struct Difference {
  std::string kind;  // setting, version, commit, command or machine
  std::string name;
  std::optional<std::string> before;
  std::optional<std::string> after;
};

struct PhaseChange {
  std::string phase;
  double before_ms = 0;  // for each step
  double after_ms = 0;
};

struct ComparedRun {
  std::string name;
  double per_s = 0;
  Finding verdict;
  Figure wall_s;
  Figure waiting_p50_ms;  // of a server's requests
  Figure service_p50_ms;
};

struct Comparison {
  std::string unit;  // sample, step or item
  ComparedRun before;
  ComparedRun after;
  double speedup = 1;
  Figure low;  // of a 95% interval; empty if a run is too short to show its noise
  Figure high;
  std::vector<Difference> differences;
  std::vector<PhaseChange> phases;
  std::optional<Prediction> prediction;  // from the first run alone

  [[nodiscard]] bool is_beyond_noise() const { return low > 1.0 || (high && *high < 1); }
  [[nodiscard]] double slower_pct() const { return 100 * (1 - speedup); }
};

// As whatif takes them: the settings that differ, or if none does, the stages whose own work does.
std::vector<std::string> infer_changes(const Report& before, const Report& after);

// Throws bad_input for runs that have no rate in common.
Comparison compare_runs(const Report& before, const Report& after);

}  // namespace stallwatch
