// Even the rank that comes last waits long for collectives.
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

Findings find_on_host(const Facts& facts) {
  constexpr double kWorthFixing = 0.3;
  const TrainingLoop* loop = facts.steady_loop();
  if (loop == nullptr || loop->ranks.size() < 2 || !loop->ranks_are_alike()) return {};
  const auto unexplained_s = [&](const RankTotals& rank) {
    double waited_s = exchange_s(rank);
    for (const Phase pause : {Phase::evaluation, Phase::checkpoint, Phase::recompile, Phase::worker_start})
      waited_s -=
          warm_s(loop->most([&](const RankTotals& each) { return warm_s(each, pause); }), pause) - warm_s(rank, pause);
    for (const RankTotals* other : loop->ranks) waited_s -= other != &rank ? warm_s(*other, Phase::gc) : 0;
    return waited_s;
  };
  const RankTotals& rank = loop->most([&](const RankTotals& each) { return -unexplained_s(each); });
  const double lost_s = unexplained_s(rank);
  if (lost_s < kWorthFixing * warm_s(rank)) return {};

  const Phase where = std::ranges::max({Phase::backward_exchange, Phase::forward_exchange, Phase::other_exchange}, {},
                                       [&](Phase phase) { return warm_s(rank, phase); });
  Finding finding{.cause = Cause::communication,
                  .target = kTrainer,
                  .lost_s = lost_s,
                  .share = ratio(lost_s, warm_s(rank)),
                  .evidence = CollectiveWait{.phase = reported_as(where), .step_ms = ms_per_step(rank, lost_s)},
                  .line = loop->line_in(rank, where)};
  if (finding.line) finding.line->owner = "exchange";
  // The driver counts a GPU that waits in a collective as busy.
  return facts.device && facts.device->timed ? exposed(facts, finding, Idle::exchange) : Findings{finding};
}

}  // namespace

Findings find_communication(const Facts& facts) {
  Findings on_host = find_on_host(facts);
  const DeviceView* device = timeline_to_judge(facts);
  if (!on_host.empty() || device == nullptr || !device->timed) return on_host;
  // The rank that comes last waits for no other, so it has the smallest share.
  double share = device->shares.exposed_communication;
  for (const DeviceShares& other : device->others) share = std::min(share, other.exposed_communication);
  if (share < 0.15) return {};
  ExposedCollectives collectives;
  if (const DeviceTotals& timed = *device->timed; timed.timing == Timing::trace) {
    collectives = {.running_share = ratio(timed.communication_ns, timed.span_ns),
                   .hidden_share = ratio(timed.overlap_ns, timed.communication_ns)};
  }
  return {on_gpu(*device, Cause::communication, share, collectives)};
}

}  // namespace stallwatch
