#include "analysis/unchecked.hpp"

#include <algorithm>

#include "analysis/settings.hpp"

namespace stallwatch {

std::vector<Unchecked> find_unchecked(const Facts& facts, const std::vector<Fix>& fixes) {
  const Measurements& measured = facts.measured;
  const bool has_operators =
      measured.profile || !measured.kernels.empty() || measured.run.source == Source::trace ||
      std::ranges::any_of(measured.models, [](const ModelReport& model) { return !model.placement.operators.empty(); });
  const bool is_jax = runs_on_jax(measured.run);
  const bool has_own_rules = measured.maps_are_the_job || (measured.generation && measured.generation->is_the_job);
  const bool runs_torch = !is_jax && (facts.loop || (!measured.models.empty() && facts.run.inference.models.empty() &&
                                                     find_value(measured.run.versions, "torch")));
  std::vector<Unchecked> unchecked;
  const auto is_a_fix = [&](Setting setting) { return std::ranges::contains(fixes, setting, &Fix::setting); };
  const auto add_if = [&](bool applies, Unchecked what) {
    if (applies) unchecked.push_back(what);
  };
  add_if(measured.server && !measured.training, Unchecked::load);
  add_if(measured.run.source == Source::log || measured.quality.lacks_phases, Unchecked::step_phases);
  // Ultralytics has mixed precision only on a GPU.
  const bool has_precision =
      framework_of(measured.run) != Framework::ultralytics || find_value(measured.run.settings, "device") != "cpu";
  add_if(runs_torch && has_precision && current_value(measured.run, Setting::precision) == "float32" &&
             !is_a_fix(Setting::precision),
         Unchecked::precision);
  add_if(
      facts.loop && !is_jax && has_a_recorder(facts.run) && !facts.loop->has_compiled() && !is_a_fix(Setting::compile),
      Unchecked::compile);
  add_if(facts.device && !has_operators, Unchecked::kernels);
  add_if(!facts.device && !has_operators && !is_jax && (runs_torch || !measured.models.empty()), Unchecked::operators);
  add_if(facts.simulations() == nullptr && !facts.loop && !has_own_rules && !measured.server &&
             measured.run.source != Source::log,
         Unchecked::settings);
  add_if(unchecked.empty() || (facts.limit && !runs_torch && measured.models.empty() && has_a_recorder(facts.run)),
         Unchecked::code);
  return unchecked;
}

bool can_be_tuned(const Facts& facts, const Report& report) {
  const auto is_tunable = [](const Fix& fix) { return traits_of(fix.setting).values != nullptr; };
  if (runs_on_jax(report.run) || framework_of(report.run) == Framework::keras) return false;
  if (report.maps_are_the_job) return report.run.requested.empty() && std::ranges::any_of(report.fixes, is_tunable);
  const bool has_steps = facts.loop || (!report.models.empty() && !report.server);
  const bool has_settings = report.verdict.priority == Priority::bound ||
                            std::ranges::any_of(report.fixes, is_tunable) || is_general(report.verdict.cause);
  return has_steps && has_settings && report.run.source == Source::run && report.run.requested.empty() &&
         is_about_speed(report.verdict.cause) && report.verdict.cause != Cause::unknown && !has_died(report);
}

}  // namespace stallwatch
