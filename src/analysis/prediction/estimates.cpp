#include "analysis/prediction/estimates.hpp"

#include <algorithm>

#include "analysis/facts/facts.hpp"

namespace stallwatch {

std::vector<Prediction> estimate_gains(Findings& findings, const Facts& facts, const Predictor* predictor) {
  std::vector<Prediction> tried = facts.replay ? facts.replay->tried : std::vector<Prediction>{};
  for (Finding& finding : findings) {
    if (predictor != nullptr && traits_of(finding.cause).is_removable) {
      const Prediction removal =
          predictor->predict({{.kind = replay::ChangeKind::without, .name = name_of(finding.cause)}});
      if (removal.gain) tried.push_back(removal);
      for (Fix& fix : finding.fixes) {
        if (!removal.gain || !fix.prediction.is_only(replay::ChangeKind::without, name_of(finding.cause))) continue;
        fix.prediction = removal;
        fix.basis = Basis::replayed;
      }
    }
    std::erase_if(finding.fixes, [](const Fix& fix) {
      return fix.from == fix.to || (fix.prediction.gain && fix.prediction.speedup() < kLeastGain);
    });
    std::ranges::stable_sort(finding.fixes, std::greater{}, [](const Fix& fix) { return fix.prediction.speedup(); });
  }
  return tried;
}

}  // namespace stallwatch
