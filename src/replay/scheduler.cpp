#include "replay/scheduler.hpp"

#include "replay/engine.hpp"
#include "replay/prefetch.hpp"

namespace stallwatch::replay {
namespace {

// Leaves `figure` at about the least that is enough.
void fit(double& figure, const auto& is_enough) {
  constexpr int kHalvings = 4;
  if (is_enough()) return;
  double step = figure = 0.5;
  for (int halving = 0; halving < kHalvings; ++halving) {
    step /= 2;
    figure += is_enough() ? -step : step;
  }
}

}  // namespace

void fit_scheduler(Workload& workload) {
  const double nearly_s = 0.99 * workload.length_s;
  Workload trial = workload;
  limit_prefetching(trial);
  fit(trial.misplacement, [&] {
    const Outcome outcome = simulate(trial);
    return outcome.queued_s >= workload.queued_s || outcome.time_s >= nearly_s;
  });
  fit(trial.lateness, [&] { return simulate(trial).time_s >= 0.99 * nearly_s; });
  if (simulate(trial).time_s > 1.02 * workload.length_s)
    fit(trial.stickiness, [&] { return simulate(trial).time_s <= 1.01 * workload.length_s; });
  workload.stickiness = trial.stickiness;
  workload.misplacement = trial.misplacement;
  workload.lateness = trial.lateness;
}

}  // namespace stallwatch::replay
