// The GPU waits for input.
#include "analysis/device/losses/losses.hpp"
#include "analysis/training/rules.hpp"

namespace stallwatch {

std::optional<Finding> find_starving(const DeviceCase& seen) {
  if (seen.records.loop == nullptr || seen.idle(Idle::input) < 0.15) return std::nullopt;
  const Loop& loop = *seen.records.loop;
  const RankTotals* rank = find_rank(loop.whole, seen.view.rank);
  Finding finding = seen.finding("input", seen.idle(Idle::input), "waits for input");
  const Finding host = explain_input(loop, rank != nullptr ? *rank : loop.first());
  finding.target = host.target;
  finding.evidence = host.evidence;
  finding.line = host.line;
  finding.remedy = host.remedy;
  return finding;
}

}  // namespace stallwatch
