#include "analysis/prediction/estimates.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/facts/facts.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

// Returns the fix as a change that the kernel-level replay may answer.
replay::Change as_change(const Fix& fix) {
  if (fix.setting == Setting::num_workers)
    return {.kind = replay::ChangeKind::replicas, .name = kLoader, .value = parse_double(fix.to).value_or(0)};
  return {.kind = replay::ChangeKind::setting, .name = traits_of(fix.setting).name, .other = fix.to};
}

void add_kernel_gains(Finding& finding, const Predictor& predictor, std::vector<Prediction>& tried) {
  const KernelPredictor& kernels = *predictor.kernels();
  if (finding.cause == Cause::device_sync) {
    constexpr std::size_t kMostTried = 8;
    for (const std::string& sync : kernels.graph().syncs | std::views::take(kMostTried)) {
      Prediction one =
          predictor.predict({{.kind = replay::ChangeKind::without, .name = name_of(finding.cause), .other = sync}});
      if (one.gain)
        finding.fixes.push_back(
            {.setting = Setting::sync, .to = kOff, .basis = Basis::replayed, .prediction = std::move(one)});
    }
  }
  for (Fix& fix : finding.fixes) {
    if (fix.basis == Basis::replayed || fix.setting == Setting::batch_size || !kernels.answers({as_change(fix)}))
      continue;
    Prediction prediction = predictor.predict({as_change(fix)});
    if (!prediction.gain) continue;
    if (std::ranges::none_of(tried, [&](const Prediction& each) { return each.makes(prediction.changes); }))
      tried.push_back(prediction);
    fix.basis = prediction.is_estimate ? Basis::estimated : Basis::replayed;
    fix.prediction = std::move(prediction);
  }
}

}  // namespace

std::vector<Prediction> estimate_gains(Findings& findings, const Facts& facts, const Predictor* predictor) {
  std::vector<Prediction> tried = facts.replay ? facts.replay->tried : std::vector<Prediction>{};
  for (Finding& finding : findings) {
    if (predictor != nullptr && traits_of(finding.cause).is_removable) {
      const Prediction removal =
          predictor->predict({{.kind = replay::ChangeKind::without, .name = name_of(finding.cause)}});
      if (removal.gain) tried.push_back(removal);
      if (removal.speedup() >= kLeastGain) finding.ceiling = removal;
      for (Fix& fix : finding.fixes) {
        if (!removal.gain || !fix.prediction.is_only(replay::ChangeKind::without, name_of(finding.cause))) continue;
        fix.prediction = removal;
        fix.basis = Basis::replayed;
      }
    }
    if (predictor != nullptr && predictor->kernels()) add_kernel_gains(finding, *predictor, tried);
    for (Fix& fix : finding.fixes) {
      // A job that has several workers already must have split its data among them.
      fix.needs_sharding = fix.setting == Setting::num_workers && fix.prediction.framework != Framework::keras &&
                           parse_integer(fix.to) > 1 && current_count(facts.measured.run, Setting::num_workers) < 2 &&
                           find_value(facts.measured.run.settings, "iterable_dataset") == "true";
    }
    std::erase_if(finding.fixes, [&](const Fix& fix) {
      const auto& gain = fix.prediction.gain;
      const bool was_tried = std::ranges::any_of(facts.measured.run.requested, [&](const RequestedSetting& each) {
        return each.name == traits_of(fix.setting).name && (each.reason || (each.took_effect && each.value == fix.to));
      });
      const bool loses_cache =
          fix.setting == Setting::num_workers && find_value(facts.measured.run.settings, "sample_cache");
      return was_tried || loses_cache || fix.from == fix.to || (gain && (gain->speedup < kLeastGain || gain->low < 1));
    });
    std::ranges::stable_sort(finding.fixes, std::greater{}, [](const Fix& fix) { return fix.prediction.speedup(); });
  }
  if (predictor != nullptr && predictor->kernels() && facts.simulations() == nullptr) {
    const Prediction faster = predictor->predict({{.kind = replay::ChangeKind::gpu_speed, .name = "gpu", .value = 2}});
    if (faster.gain) tried.push_back(faster);
  }
  if (predictor != nullptr && predictor->kernels()) {
    const Prediction larger = predictor->predict({{.kind = replay::ChangeKind::batch_size, .value = 2, .other = "x"}});
    if (larger.gain) tried.push_back(larger);
  }
  return tried;
}

const Fix* find_fix_for(const std::vector<Fix>& fixes, const Changes& changes) {
  const auto makes_them = [&](const Fix& fix) {
    if (fix.prediction.makes(changes)) return true;
    const std::string name =
        fix.setting == Setting::num_workers ? std::string(kLoader) + ".replicas" : traits_of(fix.setting).name;
    return changes.size() == 1 && fix.prediction.changes.size() <= 1 && changes[0].text() == name + '=' + fix.to;
  };
  const auto found =
      std::ranges::find_if(fixes, [&](const Fix& fix) { return fix.prediction.gain && makes_them(fix); });
  return found != fixes.end() ? &*found : nullptr;
}

}  // namespace stallwatch
