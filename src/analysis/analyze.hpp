#pragma once

#include "analysis/prediction/predictor.hpp"
#include "analysis/report.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

struct Analysis {
  Report report;
  Predictor predictor;
};

// Pure functions: the same run always gives the same report. The first goes by the totals alone.
Report analyze(const Run& run);
Analysis analyze(const Run& run, const DetailSource& detail);
Report analyze_last(Run run, Nanos stretch);

}  // namespace stallwatch
