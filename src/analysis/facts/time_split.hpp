// Where a stage's time went. Waits, CPU and run-queue time are exact; samples only divide the rest.
#pragma once

#include <optional>

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

// For the stages of one stretch, which must outlive it.
class TimeSplitter {
 public:
  explicit TimeSplitter(const Totals& stretch);

  [[nodiscard]] TimeSplit operator()(const StageTotals& stage) const;

 private:
  const Totals& stretch_;
  std::vector<const LinkTotals*> links_;  // by stage
};

// The share of the samples of it off a core, and outside recorded waits, that showed `activity`.
std::optional<double> off_core_share(const StageTotals& stage, Activity activity);

}  // namespace stallwatch
