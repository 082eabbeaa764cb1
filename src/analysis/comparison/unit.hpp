// Chooses a unit that stands for the same work in two runs.
#pragma once

#include <expected>

#include "analysis/comparison.hpp"

namespace stallwatch {

// One run's work in the chosen unit. Both figures are above 0.
struct CountedWork {
  double per_s = 0;   // This is the rate in the steady stretch.
  double amount = 0;  // This is the total of the whole run.

  [[nodiscard]] double steady_s() const { return amount / per_s; }
};

struct CommonUnit {
  std::string name;
  CountedWork before;
  CountedWork after;
};

// Prefers tokens, then samples, then steps, items or rows of the same size. The error says why there is none.
std::expected<CommonUnit, Fallback> choose_unit(ReportedRun before, ReportedRun after);

Completion completion_of(ReportedRun recorded);

}  // namespace stallwatch
