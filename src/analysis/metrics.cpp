#include "analysis/metrics.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace stallwatch {

std::string_view usual_name(std::string_view name) {
  const std::string lower = lowercase(name);
  auto words = split(lower, "/_-. ");
  const auto take = [&](std::string_view list) {
    const auto wanted = split(list, " ");
    return std::erase_if(words, [&](std::string_view word) { return std::ranges::contains(wanted, word); }) > 0;
  };
  const bool evaluates = take("eval evaluation val valid validation");
  take("train training step");
  const auto is = [&](std::string_view spelling) { return words == split(spelling, " "); };
  if (is("loss")) return evaluates ? "eval_loss" : "loss";
  if (evaluates) return "";
  if (is("lr") || is("learning rate") || is("learningrate")) return "lr";
  return is("grad norm") || is("gradient norm") || is("gradnorm") ? "grad_norm" : "";
}

std::vector<MetricTotals> choose_metrics(const std::vector<MetricTotals>& all) {
  std::map<std::string, MetricTotals> chosen;
  for (const MetricTotals& metric : all) chosen.try_emplace(metric.name, metric);
  const auto rename = [&](const std::string& from, const std::string& to) {
    if (!chosen.contains(from) || chosen.contains(to)) return;
    auto entry = chosen.extract(from);
    entry.key() = entry.mapped().name = to;
    chosen.insert(std::move(entry));
  };
  // The script knows best how it evaluates. For the rest, what is read at every step beats another name's.
  for (const MetricTotals& metric : all) {
    if (usual_name(metric.name) == "eval_loss") rename(metric.name, "eval_loss");
  }
  for (const MetricTotals& metric : all) {
    if (!metric.name.starts_with(kAutomatic)) continue;
    rename(metric.name, metric.name.substr(kAutomatic.size()));
    chosen.erase(metric.name);
  }
  for (const MetricTotals& metric : all) {
    if (const std::string_view usual = usual_name(metric.name); !usual.empty()) rename(metric.name, std::string(usual));
  }
  std::vector<MetricTotals> metrics;
  metrics.reserve(chosen.size());
  for (auto& [name, metric] : chosen) metrics.push_back(std::move(metric));
  return metrics;
}

}  // namespace stallwatch
