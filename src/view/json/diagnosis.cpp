// The verdict, the findings and the periods.
#include "view/explanation.hpp"
#include "view/json/parts.hpp"

namespace stallwatch {

Json verdict_json(const Report& report) {
  constexpr std::array kConfidences{"none", "low", "high"};
  const Finding& verdict = report.verdict;
  const Explanation text = explain_verdict(report);
  const Seconds stretch = verdict.stretch.value_or(Seconds{});
  return {{"cause", name_of(verdict.cause)},
          {"target", json(verdict.target)},
          {"summary", text.summary},
          {"confidence", kConfidences[static_cast<std::size_t>(verdict.confidence.value_or(Confidence::none))]},
          {"stage", json(verdict.stage)},
          {"error", has_died(report) && !report.final_errors.empty() ? Json(report.final_errors.front().text) : Json()},
          {"evidence", text.evidence},
          {"remedy", text.remedy},
          {"elsewhere", describe_elsewhere(report)},
          {"from_s", json(stretch.from)},
          {"to_s", json(stretch.to)},
          {"line", json(verdict.line)},
          {"worth_trying", json(describe_worth_trying(verdict, report))}};
}

Json findings_json(const Report& report) {
  Json list = Json::array();
  for (const Finding& finding : report.findings) {
    const Explanation text = explain(finding, report);
    list.push_back({{"cause", name_of(finding.cause)},
                    {"target", finding.target.value_or("job")},
                    {"lost_s", json(finding.lost_s)},
                    {"lost_usd", json(finding.lost_usd)},
                    {"evidence", text.evidence},
                    {"remedy", text.remedy},
                    {"summary", text.summary},
                    {"line", json(finding.line)}});
  }
  return list;
}

Json periods_json(const Report& report) {
  Json list;
  for (const Period& period : report.periods) {
    list.push_back({{"from_s", json(period.stretch.from)},
                    {"to_s", json(period.stretch.to)},
                    {"cause", name_of(period.verdict.cause)},
                    {"target", json(period.verdict.target)},
                    {"summary", explain(period.verdict, report).summary},
                    {"change", json(period.best_change.transform(&replay::Change::text))},
                    {"speedup", json(period.speedup)}});
  }
  return list;
}

}  // namespace stallwatch
