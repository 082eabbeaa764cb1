#include "analysis/cost.hpp"

#include <algorithm>

#include "analysis/units.hpp"

namespace stallwatch {

WhatIf price_prediction(Prediction prediction, const Report& report, double length_s, Figure usd_per_hour) {
  WhatIf whatif{.run = report.run.name, .prediction = std::move(prediction), .wall_s = length_s};
  if (report.throughput) whatif.per_s = report.throughput->per_s;
  const Figure paid = report.cost ? Figure(report.cost->usd_per_hour) : usd_per_hour;
  if (!paid) return whatif;
  const double price = usd_per_hour.value_or(*paid);
  const double spent = *paid * length_s / kHour;
  whatif.usd_per_hour = price;
  whatif.spent_usd = spent;
  if (auto& gain = whatif.prediction.gain) gain->saves_usd = spent - (price * (length_s - gain->saves_s) / kHour);
  return whatif;
}

void add_costs(Report& report, const Run& run, Nanos covered_ns) {
  const bool is_rented = run.machine && run.machine->spent_usd() && !run.is_excerpt;
  auto price = is_rented ? run.machine->usd_per_hour : run.start.usd_per_hour;
  for (const OtherHost& host : run.other_hosts) price = price ? price : host.start.usd_per_hour;
  if (!price || !report.run.is_timed) return;
  Cost cost;
  const auto add_host = [&](const RunStart& start, double wall_s) {
    cost.usd_per_hour += start.usd_per_hour.value_or(*price);
    cost.spent_usd += start.usd_per_hour.value_or(*price) * (run.is_excerpt ? seconds(covered_ns) : wall_s) / kHour;
  };
  add_host(run.start, report.run.wall_s);
  for (const OtherHost& host : run.other_hosts) add_host(host.start, seconds(host.wall_ns));

  if (is_rented) cost.spent_usd = *run.machine->spent_usd();

  const double usd_per_second = cost.usd_per_hour / kHour;
  const auto price_gain = [&](Prediction& prediction) {
    if (prediction.gain) prediction.gain->saves_usd = prediction.gain->saves_s * usd_per_second;
  };
  const auto price_finding = [&](Finding& finding) {
    finding.lost_usd = finding.lost_s * usd_per_second;
    for (Fix& fix : finding.fixes) price_gain(fix.prediction);
  };
  for (RunPart& part : report.breakdown) part.usd = part.time_s * usd_per_second;
  std::ranges::for_each(report.what_if, price_gain);
  std::ranges::for_each(report.no_gain, price_gain);
  std::ranges::for_each(report.findings, price_finding);
  price_finding(report.verdict);
  if (report.replay && !report.replay->decline && !has_failed(report)) cost.wasted_usd = 0;
  for (Fix& fix : report.fixes) {
    price_gain(fix.prediction);
    if (fix.prediction.gain) cost.wasted_usd = std::max(cost.wasted_usd, fix.prediction.gain->saves_usd);
  }
  for (const Finding& finding : report.findings) {
    if (finding.cause == Cause::hang || finding.cause == Cause::divergence)
      cost.wasted_usd = std::max(cost.wasted_usd, finding.lost_usd);
  }
  if (report.training && report.training->eta_s)
    cost.projected_usd = cost.spent_usd + (*report.training->eta_s * usd_per_second);
  if (report.throughput && report.throughput->tokens_per_s)
    cost.usd_per_million_tokens = 1e6 * usd_per_second / *report.throughput->tokens_per_s;
  if (report.generation && report.generation->tokens_per_s)
    report.generation->usd_per_million_tokens = 1e6 * usd_per_second / *report.generation->tokens_per_s;
  report.cost = cost;
}

}  // namespace stallwatch
