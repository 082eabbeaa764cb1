// Predictions and comparisons.
#include "base/text.hpp"
#include "view/json/parts.hpp"
#include "view/prediction.hpp"

namespace stallwatch {

Json json(const ComparedRun& run) {
  return {{"name", run.summary.name},
          {"per_s", json(run.per_s)},
          {"cause", name_of(run.verdict.cause)},
          {"wall_s", run.summary.is_timed ? json(run.summary.wall_s) : Json()},
          {"waiting_p50_ms", json(run.waiting_p50_ms)},
          {"service_p50_ms", json(run.service_p50_ms)}};
}

Json json(const SpeedRatio& ratio) {
  return {{"speedup", json(ratio.value)},
          {"low", json(ratio.low)},
          {"high", json(ratio.high)},
          {"beyond_noise", json(ratio.is_beyond_noise())}};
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
  const auto is_a_setting = [](const replay::Change& change) {
    using enum replay::ChangeKind;
    return change.kind == replicas || change.kind == capacity || change.kind == prefetch || change.kind == threads ||
           change.kind == setting || change.kind == batch_size ||
           (change.kind == without && change.name == name_of(Cause::worker_restart));
  };
  std::vector<std::string> changes;
  changes.reserve(prediction.changes.size());
  for (const PredictedChange& change : prediction.changes) changes.push_back(change.text());
  const auto of_gain = [&](auto member) { return prediction.gain ? json((*prediction.gain).*member) : Json(); };
  return {{"change", json(join(changes, " "))},
          {"changes", json(changes)},
          {"wording", json(describe_changes(prediction))},
          {"is_setting", std::ranges::all_of(prediction.changes, is_a_setting)},
          {"speedup", of_gain(&Gain::speedup)},
          {"low", of_gain(&Gain::low)},
          {"high", of_gain(&Gain::high)},
          {"basis", !prediction.gain ? Json() : Json(prediction.is_estimate ? "estimated" : "replayed")},
          {"per_s", of_gain(&Gain::per_s)},
          {"saves_s", of_gain(&Gain::saves_s)},
          {"saves_usd", of_gain(&Gain::saves_usd)},
          {"next_bottleneck", prediction.gain ? unless_empty(prediction.gain->next_bottleneck) : Json()},
          {"bound", unless_empty(describe_bound(prediction))},
          {"reason", json(prediction.decline.transform(describe_decline))}};
}

Json json(const ReplayCheck& check) {
  return {{"reason", json(check.decline.transform(describe_decline))},
          {"error_pct", json(check.error_pct)},
          {"windows", json(check.windows)},
          {"replayed_s", json(check.replayed_s)}};
}

Json json(const Fix& fix) {
  constexpr std::array kBases{"measured", "replayed", "estimated", "untested"};
  Json object = json(fix.prediction);
  object.update({{"change", join(changes_of(fix), " ")},
                 {"changes", json(changes_of(fix))},
                 {"wording", describe_fix(fix)},
                 {"is_setting", fix.setting != Setting::overlap},
                 {"setting", traits_of(fix.setting).name},
                 {"old_value", json(fix.from)},
                 {"new_value", fix.to},
                 {"basis", kBases[static_cast<std::size_t>(fix.basis)]},
                 {"code", unless_empty(code_of(fix))},
                 {"line", json(fix.line)},
                 {"precondition", fix.needs_sharding ? Json("sharded_dataset") : Json()},
                 {"effect_on_results", name_of(traits_of(fix.setting).effect)}});
  return object;
}

}  // namespace stallwatch
