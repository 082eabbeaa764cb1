// Predictions and comparisons.
#include "base/text.hpp"
#include "view/json/parts.hpp"

namespace stallwatch {

Json json(const ComparedRun& run) {
  return {{"name", run.name},
          {"per_s", json(run.per_s)},
          {"cause", run.verdict.cause},
          {"wall_s", json(run.wall_s)},
          {"waiting_p50_ms", json(run.waiting_p50_ms)},
          {"service_p50_ms", json(run.service_p50_ms)}};
}

Json json(const Difference& difference) {
  return {{"kind", difference.kind},
          {"name", difference.name},
          {"before", json(difference.before)},
          {"after", json(difference.after)}};
}

Json json(const PhaseChange& change) {
  return {{"phase", change.phase}, {"before_ms", json(change.before_ms)}, {"after_ms", json(change.after_ms)}};
}

Json json(const Prediction& prediction) {
  const auto of_gain = [&](auto member) { return prediction.gain ? json((*prediction.gain).*member) : Json(); };
  return {{"change", json(join(prediction.changes, " "))},
          {"changes", json(prediction.changes)},
          {"wording", json(prediction.wording)},
          {"is_setting", json(prediction.is_setting)},
          {"speedup", of_gain(&Gain::speedup)},
          {"low", of_gain(&Gain::low)},
          {"high", of_gain(&Gain::high)},
          {"per_s", of_gain(&Gain::per_s)},
          {"saves_s", of_gain(&Gain::saves_s)},
          {"saves_usd", of_gain(&Gain::saves_usd)},
          {"next_bottleneck", of_gain(&Gain::next_bottleneck)},
          {"bound", of_gain(&Gain::bound)},
          {"reason", unless_empty(prediction.reason)}};
}

Json json(const ReplayCheck& check) {
  return {{"reason", unless_empty(check.reason)},
          {"error_pct", json(check.error_pct)},
          {"windows", json(check.windows)},
          {"replayed_s", json(check.replayed_s)}};
}

Json json(const PhaseVerdict& phase) {
  return {{"from_s", json(phase.from_s)},  {"to_s", json(phase.to_s)},       {"cause", json(phase.cause)},
          {"target", json(phase.target)},  {"summary", json(phase.summary)}, {"change", json(phase.change)},
          {"speedup", json(phase.speedup)}};
}

}  // namespace stallwatch
