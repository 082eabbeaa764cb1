// The JSON of `tune --json`, which docs/tune.md describes.
#include "view/tuning.hpp"

#include "view/json/parts.hpp"

namespace stallwatch {
namespace {

Json speeds_json(const tuning::Measured& measured, const std::string& unit) {
  Json settings = Json::object();
  for (const auto& [setting, value] : measured.config) settings[traits_of(setting).name] = value;
  return {{"baseline_per_s", measured.baseline_per_s}, {"per_s", measured.per_s()},   {"unit", unit},
          {"speedup", measured.speedup.value},         {"low", measured.speedup.low}, {"high", measured.speedup.high},
          {"confirmed", measured.is_confirmed},        {"settings", settings}};
}

Json trial_json(const tuning::Trial& trial, const tuning::Tuning& result) {
  const auto part = [&](double tuning::Speedup::* member) {
    return trial.speedup ? json((*trial.speedup).*member) : Json();
  };
  return {{"setting", traits_of(trial.setting).name},
          {"from", json(trial.from)},
          {"to", unless_empty(trial.to)},
          {"predicted", json(trial.predicted)},
          {"speedup", part(&tuning::Speedup::value)},
          {"low", part(&tuning::Speedup::low)},
          {"high", part(&tuning::Speedup::high)},
          {"kept", trial.is_kept()},
          {"reason", describe_outcome(trial)},
          {"effect_on_results", name_of(trial.effect)},
          {"difference", json(trial.difference)},
          {"compile_s", trial.one_off_s > 0 ? json(trial.one_off_s) : Json()},
          {"code", unless_empty(code_of(trial, result))},
          {"line", json(trial.line)}};
}

}  // namespace

std::string render_json(const tuning::Tuning& result) {
  Json with_precision;
  if (result.with_precision) {
    with_precision = speeds_json(*result.with_precision, result.unit);
    with_precision.update({{"loss_difference", json(result.loss_difference)}, {"loss_steps", result.loss_steps}});
  }
  Json trials = Json::array();
  for (const tuning::Trial& trial : result.trials) trials.push_back(trial_json(trial, result));
  Json document{{"schema", 1}};
  document.update(speeds_json(result.result, result.unit));
  document.update({{"with_precision", with_precision},
                   {"paused_share", result.paused_share},
                   {"measures", result.map ? "map" : "steps"},
                   {"map_s", json(result.map_s())},
                   {"launches", result.launches},
                   {"took_s", result.took_s},
                   {"interrupted", result.was_interrupted},
                   {"machine", result.machine},
                   {"file", result.file},
                   {"trials", trials}});
  return dump(document);
}

}  // namespace stallwatch
