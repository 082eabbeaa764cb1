#include "timeline/run.hpp"

#include <cmath>

namespace stallwatch {

MetricTotals totals_of(const MetricPoint& point) {
  const bool finite = std::isfinite(point.value);
  const double bound = finite ? point.value : std::nan("");
  return {.name = point.name,
          .count = 1,
          .nonfinite = finite ? 0 : 1,
          .first = point.value,
          .last = point.value,
          .min = bound,
          .max = bound,
          .last_step = point.step,
          .rank = point.rank,
          .last_finite_step = finite ? std::optional(point.step) : std::nullopt};
}

}  // namespace stallwatch
