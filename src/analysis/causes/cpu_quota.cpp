// The kernel stops the whole job each time that it has used up its cgroup's quota.
#include <algorithm>
#include <cmath>
#include <format>

#include "analysis/causes/causes.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Diagnosis> diagnose_cpu_quota(const Limit& limit) {
  constexpr double kOftenThrottled = 0.3;
  const JobTotals& job = limit.steady.job;
  if (!job.quota_millicores) return std::nullopt;
  const double throttled = ratio(job.throttled_periods.value_or(0), job.quota_periods.value_or(0));
  // The kernel sums this over cores, so it is only a bound.
  const double stopped =
      std::min(ratio(job.throttled_ns.value_or(0), limit.steady.covered_ns), 1 - limit.stage.time.computing);
  if (throttled < kOftenThrottled || stopped < 0.1) return std::nullopt;

  const double quota = ratio(*job.quota_millicores, 1000);
  return Diagnosis{
      .cause = "cpu_quota",
      .target = "cpu_quota",
      .summary = std::format("A CPU quota of {:.3g} cores holds the job back.", quota),
      .evidence =
          std::format("The job was throttled in {} of the quota's periods. {} computed for only {} of its time.",
                      format_percent(throttled), limit.stage.name, format_percent(limit.stage.time.computing)),
      .remedy = std::format("Raise the container's CPU limit, or keep busy threads to {:.0f} (OMP_NUM_THREADS, "
                            "intra_op_num_threads, worker counts).",
                            std::max(std::floor(quota), 1.0)),
      .lost_share = stopped};
}

}  // namespace stallwatch
