#include "analysis/facts/metrics.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/text.hpp"

namespace stallwatch {
namespace {

// Returns the usual name that is left once the words in `ignored` are taken out.
std::string_view usual_name_without(std::string_view name, std::string_view ignored) {
  const std::string lower = lowercase(name);
  const auto ignored_words = split(ignored, " ");
  std::string rest;
  for (const std::string_view word : split(lower, "/_-. ")) {
    if (std::ranges::contains(ignored_words, word)) continue;
    rest.append(word == "test" ? "eval" : word == "losses" || word == "totalloss" ? "loss" : word).push_back(' ');
  }
  return usual_name(rest);
}

// Recognizes a sum of parts, such as "total_loss" or "optim/global_grad_norm".
std::string_view name_of_total(std::string_view name) {
  return usual_name_without(name, "total overall combined global metrics optim epoch");
}

// Recognizes what may stand in for a better metric: an average, or the rate of one optimizer or group.
std::string_view likely_name(std::string_view name) {
  const std::string lower = lowercase(name);
  if (lower.starts_with("lr-") || lower.starts_with("lr/")) return "lr";
  if (lower == "gnorm") return "grad_norm";
  return usual_name_without(name, "total global epoch batch iter avg average mean running smoothed reduced lm");
}

}  // namespace

std::string_view probable_name(std::string_view name) {
  const std::string_view total = name_of_total(name);
  return total.empty() ? likely_name(name) : total;
}

bool is_a_loss_term(std::string_view name) {
  constexpr std::array kOthers{"eval", "evaluation", "val",   "valid",  "validation",
                               "test", "best",       "scale", "weight", "std"};
  const std::string lower = lowercase(name);
  const auto words = split(lower, "/_-. ");
  return std::ranges::contains(words, "loss") && std::ranges::find_first_of(words, kOthers) == words.end();
}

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

std::map<std::string, const MetricTotals*> name_metrics(const std::vector<MetricTotals>& all) {
  std::map<std::string, const MetricTotals*> chosen;
  for (const MetricTotals& metric : all) chosen.try_emplace(metric.name, &metric);
  const auto rename = [&](const std::string& from, std::string_view to) {
    if (to.empty() || !chosen.contains(from) || chosen.contains(std::string(to))) return;
    auto entry = chosen.extract(from);
    entry.key() = to;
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
  for (const auto name_for : {usual_name, name_of_total, likely_name}) {
    for (const MetricTotals& metric : all) rename(metric.name, name_for(metric.name));
  }
  return chosen;
}

void add_metrics(Measurements& measured, const Totals& whole) {
  for (const auto& [name, metric] : name_metrics(whole.metrics)) {
    measured.metrics.emplace_back(*metric).name = name;
    measured.stored_names[name] = metric->name;
  }
}

}  // namespace stallwatch
