#include "timeline/helper_meter.hpp"

#include <ranges>

namespace stallwatch {

void HelperMeter::spend(NameId call, CoreTime time) {
  const auto pool = pools_.find(call);
  const bool has_callers = pool != pools_.end() && !pool->second.claims.empty();
  CoreTime& unpaid = (has_callers ? pool->second : pools_[kNoName]).unpaid;
  unpaid.cpu += time.cpu;
  unpaid.run_queue += time.run_queue;
}

void HelperMeter::in_call(NameId stage, NameId call, Nanos time) {
  pools_[pools_.contains(call) ? call : kNoName].claims[stage] += static_cast<double>(time);
}

void HelperMeter::on_core(NameId stage, Nanos time) {
  constexpr double kWeakEvidence = 0.01;
  pools_[kNoName].claims[stage] += kWeakEvidence * static_cast<double>(time);
}

void HelperMeter::share_out(const std::function<void(NameId, CoreTime)>& charge) {
  constexpr double kFade = 0.5;
  for (Pool& pool : pools_ | std::views::values) {
    double total = 0;
    for (const double claim : pool.claims | std::views::values) total += claim;
    if (total <= 0) continue;
    for (auto& [stage, claim] : pool.claims) {
      const double share = claim / total;
      charge(stage, {.cpu = static_cast<Nanos>(share * static_cast<double>(pool.unpaid.cpu)),
                     .run_queue = static_cast<Nanos>(share * static_cast<double>(pool.unpaid.run_queue))});
      if (total > 1) claim *= kFade;  // A claim never decays to zero.
    }
    pool.unpaid = {};
  }
}

}  // namespace stallwatch
