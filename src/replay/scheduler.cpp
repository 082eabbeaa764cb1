#include "replay/scheduler.hpp"

#include "replay/engine.hpp"
#include "replay/threads.hpp"

namespace stallwatch::replay {

double fit_misplacement(const Workload& workload) {
  constexpr int kHalvings = 5;
  constexpr double kCloseEnough = 0.99;
  Workload trial = workload;
  restrain_loaders(trial);
  const auto is_enough = [&](double misplacement) {
    trial.misplacement = misplacement;
    const Outcome outcome = simulate(trial);
    return outcome.queued_s >= workload.queued_s || outcome.time_s >= kCloseEnough * workload.length_s;
  };
  if (is_enough(0)) return 0;
  double low = 0;
  double high = 1;
  for (int halving = 0; halving < kHalvings; ++halving) {
    const double middle = (low + high) / 2;
    (is_enough(middle) ? high : low) = middle;
  }
  return (low + high) / 2;
}

}  // namespace stallwatch::replay
