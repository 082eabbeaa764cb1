#include "analysis/cost.hpp"

#include <algorithm>

#include "analysis/units.hpp"

namespace stallwatch {

void add_costs(Report& report, const Run& run, Nanos covered_ns) {
  constexpr double kHour = 3600;
  auto price = run.start.usd_per_hour;
  for (const OtherHost& host : run.other_hosts) price = price ? price : host.start.usd_per_hour;
  if (!price) return;
  Cost cost;
  const auto add_host = [&](const RunStart& start, double wall_s) {
    cost.usd_per_hour += start.usd_per_hour.value_or(*price);
    cost.spent_usd += start.usd_per_hour.value_or(*price) * (run.is_excerpt ? seconds(covered_ns) : wall_s) / kHour;
  };
  add_host(run.start, report.run.wall_s);
  for (const OtherHost& host : run.other_hosts) add_host(host.start, seconds(host.wall_ns));

  const double usd_per_second = cost.usd_per_hour / kHour;
  if (report.verdict.cause != "unknown") cost.wasted_usd = 0;
  for (Finding& finding : report.findings) {
    finding.lost_usd = finding.lost_s * usd_per_second;
    cost.wasted_usd = std::max(cost.wasted_usd, finding.lost_usd);
  }
  if (report.training && report.training->eta_s)
    cost.projected_usd = cost.spent_usd + (*report.training->eta_s * usd_per_second);
  if (report.throughput && report.throughput->tokens_per_s)
    cost.usd_per_million_tokens = 1e6 * usd_per_second / *report.throughput->tokens_per_s;
  report.cost = cost;
}

}  // namespace stallwatch
