// Turns a run into its report: Run -> Facts -> rules -> findings -> estimated gains -> one ranking -> Report.
// These functions are pure, so the same run always gives the same report.
#pragma once

#include "analysis/prediction/predictor.hpp"
#include "analysis/report.hpp"

namespace stallwatch {

struct Analysis {
  Report report;
  Predictor predictor;
};

// Goes by the totals alone, with no replay.
Report analyze(const Run& run);
// Also replays the single events in `detail`.
Analysis analyze(const Run& run, const DetailSource& detail);
// Goes by the totals of the run's last `stretch`.
Report analyze_last(Run run, Nanos stretch);

}  // namespace stallwatch
