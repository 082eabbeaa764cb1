// One rank comes late to every collective, and the others wait for it.
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

Findings find_slow_host(const Facts& facts) {
  const TrainingLoop* loop = facts.steady_loop();
  const RankTotals* rank = loop != nullptr ? slow_rank(*loop) : nullptr;
  if (loop == nullptr || rank == nullptr) return {};
  const Phase why =
      std::ranges::max(kOwnWork, {}, [&](Phase phase) { return excess_ms(*loop, *rank, std::array{phase}); });
  const double own_ms = ms_per_step(*rank, warm_s(*rank, why));
  const auto wait_ms = [](const RankTotals& each) { return ms_per_step(each, exchange_s(each)); };
  Finding finding{
      .cause = Cause::slow_rank,
      .target = rank_name(rank->rank),
      .lost_s = lateness_ms(*loop, *rank) / 1000 * static_cast<double>(rank->warm_steps),
      .evidence = SlowRank{.rank = rank->rank,
                           .phase = why,
                           .own_ms = own_ms,
                           .others_ms = own_ms - excess_ms(*loop, *rank, std::array{why}),
                           .others_wait_ms = loop->median_of_others(*rank, wait_ms)},
      .line = why == Phase::input ? explain_input_wait(facts, *loop, *rank).line : loop->line_in(*rank, why)};
  if (why == Phase::input) finding.fixes = explain_input_wait(facts, *loop, *rank).fixes;
  // The driver counts a GPU that waits in a collective as busy.
  return facts.device && facts.device->timed ? exposed(facts, finding) : Findings{finding};
}

}  // namespace

std::optional<Finding> find_late_gpu(const Facts& facts) {
  if (!facts.device || facts.device->others.empty() || (facts.loop && !facts.loop->ranks_are_alike()))
    return std::nullopt;
  const DeviceView& device = *facts.device;
  const auto waited = [](const DeviceShares& shares) {
    return shares.exposed_communication + shares.idle_for(Idle::exchange);
  };
  std::vector<double> waits(device.others.size());
  std::ranges::transform(device.others, waits.begin(), waited);
  std::ranges::sort(waits);
  const double own = waited(device.shares);
  const double others = waits[waits.size() / 2];
  if (others - own < 0.2) return std::nullopt;
  const double idle = 1 - device.shares.busy;
  const auto why = idle < (others - own) / 2                        ? LateGpu::Why::computes
                   : 2 * device.shares.idle_for(Idle::input) > idle ? LateGpu::Why::input
                                                                    : LateGpu::Why::host;
  Finding finding = on_gpu(device, Cause::slow_rank, others - own,
                           LateGpu{.why = why, .own_wait_share = own, .others_wait_share = others});
  finding.target = rank_name(device.rank);
  return finding;
}

Findings find_slow_rank(const Facts& facts) {
  Findings findings = find_slow_host(facts);
  if (const auto late = findings.empty() ? find_late_gpu(facts) : std::nullopt) findings = {*late};
  return findings;
}

}  // namespace stallwatch
