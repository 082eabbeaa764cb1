#include "analysis/facts/usage.hpp"

#include <algorithm>
#include "analysis/units.hpp"
#include "events/serving.hpp"

namespace stallwatch {

std::vector<RangeReport> measure_ranges(const Totals& whole) {
  const auto milliseconds = [](double ns) { return ns / kMillisecond; };
  std::vector<RangeReport> ranges;
  ranges.reserve(whole.ranges.size());
  for (const RangeTotals& range : whole.ranges) {
    if (is_of_serving(range.domain)) continue;
    const auto quantile = [&](double share) {
      return (range.count == 1 ? Figure(range.total_ns) : range.durations.quantile_ns(share)).transform(milliseconds);
    };
    ranges.push_back({.name = range.name,
                      .domain = range.domain.empty() ? "default" : range.domain,
                      .device = range.device,
                      .is_call = range.is_call != 0,
                      .count = range.count,
                      .total_ms = milliseconds(static_cast<double>(range.total_ns)),
                      .p50_ms = quantile(0.5),
                      .p99_ms = quantile(0.99)});
  }
  std::ranges::stable_sort(ranges, std::greater{}, &RangeReport::total_ms);
  return ranges;
}

Resources measure_resources(const Totals& whole, const PipelineReport& pipeline) {
  const JobTotals& job = whole.job;
  Resources resources{
      .cores = job.cores,
      .quota_cores = job.quota_millicores.transform([](std::int64_t milli) { return ratio(milli, 1000); }),
      .disk_read_mib = job.disk_read_bytes.transform(mib_of_bytes),
      .disk_written_mib = job.disk_written_bytes.transform(mib_of_bytes)};
  for (const StageReport& stage : pipeline.stages)
    resources.cores_used = resources.cores_used.value_or(0) + stage.cpu_share;
  if (job.quota_periods > 0)
    resources.throttled_share = ratio(job.throttled_periods.value_or(0), job.quota_periods.value_or(0));
  return resources;
}

}  // namespace stallwatch
