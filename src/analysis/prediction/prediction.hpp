// What a replay adds to a report.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stallwatch {

struct Gain {
  double speedup = 1;
  double low = 1;
  double high = 1;
  double saves_s = 0;  // of the stretch that the verdict is about
  std::optional<double> per_s;
  std::optional<double> saves_usd;
  std::string next_bottleneck;  // a stage, or gpu, lock, gil, cores or cpu_quota
  std::string bound;            // one sentence on why it gains no more
};

struct Prediction {
  std::vector<std::string> changes;
  std::string wording;  // as the user would make them
  bool is_setting = false;
  bool adds_replicas = false;  // which holds only if they share no limit that the record cannot show
  std::optional<Gain> gain;    // empty if it declines
  std::string reason;          // why it does
};

// How the unchanged replay went.
struct ReplayCheck {
  std::string reason;        // why nothing is predicted; empty if all is well
  bool casts_doubt = false;  // that reason is one to doubt the verdict too
  std::optional<double> error_pct;
  std::int64_t windows = 0;
  double replayed_s = 0;
};

// A part of a run whose bottleneck moves.
struct PhaseVerdict {
  double from_s = 0;
  double to_s = 0;
  std::string cause;
  std::optional<std::string> target;
  std::string summary;
  std::optional<std::string> change;  // that gains most in it
  std::optional<double> speedup;
};

struct WhatIf {
  std::string run;
  Prediction prediction;
  std::string unit;
  std::optional<double> per_s;  // as it was
  double wall_s = 0;
  std::optional<double> spent_usd;
  std::optional<double> usd_per_hour;  // after the changes
};

}  // namespace stallwatch
