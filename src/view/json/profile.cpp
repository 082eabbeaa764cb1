// A profile, and the breakdown of a run's time.
#include "view/profile.hpp"

#include "view/json/parts.hpp"

namespace stallwatch {
namespace {

Json bound_json(const StepShare& share) { return share.bound ? Json(name_of(*share.bound)) : Json(); }

}  // namespace

Json json(const StepShare& part) {
  return {{"name", part.name},
          {"share", json(part.share)},
          {"total_ms", json(part.total_ms)},
          {"flops", json(part.flops)},
          {"bound", bound_json(part)}};
}

Json json(const ModuleReport& module) {
  Json object = json(static_cast<const StepShare&>(module));
  object.update({{"type", module.type},
                 {"parent", json(module.parent)},
                 {"forward_ms", json(module.forward_ms)},
                 {"backward_ms", json(module.backward_ms)},
                 {"with_children_ms", json(module.with_children_ms)},
                 {"calls", json(module.calls)}});
  return object;
}

Json json(const OperatorReport& each) {
  Json object = json(static_cast<const StepShare&>(each));
  object["count"] = json(each.count);
  return object;
}

Json json(const RunPart& part) {
  return {{"name", name_of(part)},
          {"wording", describe_part(part)},
          {"time_s", json(part.time_s)},
          {"share", json(part.share)},
          {"usd", json(part.usd)}};
}

Json json(const ProfileChange& change) {
  return {{"name", change.name}, {"before_ms", json(change.before_ms)}, {"after_ms", json(change.after_ms)}};
}

Json profile_json(const Report& report) {
  constexpr std::array kSources{"profile", "kernels", "import"};
  if (!report.profile) return {};
  const ProfileReport& profile = *report.profile;
  return {{"source", kSources[std::min<std::size_t>(std::to_underlying(profile.source), kSources.size() - 1)]},
          {"rank", json(profile.rank)},
          {"device", json(profile.device)},
          {"timed_on", profile.is_of_gpu ? "gpu" : "cpu"},
          {"steps", profile.steps > 0 ? json(profile.steps) : Json()},
          {"profiled_step_ms", json(profile.profiled_step_ms)},
          {"step_before_ms", json(profile.step_before_ms)},
          {"step_after_ms", json(profile.step_after_ms)},
          {"cost_s", profile.source == TraceSource::profile ? json(profile.cost_s) : Json()},
          {"total_ms", json(profile.total_ms)},
          {"flops_per_step", json(profile.flops_per_step)},
          {"recomputed_flops_per_step", json(profile.recomputed_flops_per_step)},
          {"flops_per_s", json(profile.flops_per_s)},
          {"peak_flops_per_s", json(profile.peak_flops_per_s)},
          {"mfu", json(profile.mfu)},
          {"precision", profile.precision != Precision::unknown ? Json(name_of(profile.precision)) : Json()},
          {"modules", json(profile.modules)},
          {"operators", json(profile.operators)},
          {"outside", json(profile.outside)},
          {"syncs", json(report.syncs)},
          {"replay", json(report.kernel_replay)}};
}

}  // namespace stallwatch
