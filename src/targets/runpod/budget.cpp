#include "targets/runpod/budget.hpp"

#include <algorithm>
#include <format>
#include <regex>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch::targets {
namespace {

// Accepts an exact name, or a substring such as "a100" that matches only one type.
std::string resolve(const std::string& wanted, const std::map<std::string, double>& prices, std::string& why_not) {
  std::vector<std::string> like;
  for (const auto& [type, price] : prices) {
    if (lowercase(type) == lowercase(wanted)) return type;
    if (lowercase(type).contains(lowercase(wanted))) like.push_back(type);
  }
  if (like.size() > 1) throw bad_input(std::format("gpu '{}' is ambiguous. It matches {}", wanted, join(like, ", ")));
  if (like.empty()) why_not = std::format("'{}' is not available", wanted);
  return like.empty() ? "" : like.front();
}

}  // namespace

PodBudget budget_of(const Submission& submission, double gpus_usd_per_hour, double spent_usd) {
  constexpr double kHoursInMonth = 730;
  constexpr std::int64_t kTimeToEnd = 15;
  constexpr std::int64_t kDay = 86'400;
  constexpr std::int64_t kForEver = 3650 * kDay;
  const Target& target = submission.target;
  PodBudget budget{
      .usd_per_hour = gpus_usd_per_hour +
                      (static_cast<double>(target.disk_gb + target.volume_gb) * kRunningUsdPerGbMonth / kHoursInMonth),
      .life_s = target.lifetime_s.value_or(submission.max_cost || submission.max_time_s ? kForEver : kDay)};
  budget.limit = "the pod's lifetime of " + format_duration(static_cast<double>(budget.life_s));
  if (submission.max_cost &&
      (*submission.max_cost - spent_usd) / budget.usd_per_hour * 3600 < static_cast<double>(budget.life_s)) {
    budget.life_s = static_cast<std::int64_t>((*submission.max_cost - spent_usd) / budget.usd_per_hour * 3600);
    budget.limit = "--max-cost " + format_dollars(*submission.max_cost);
  }
  // The grace period is paid for from the same budget.
  budget.grace_s = std::min(target.grace_s, budget.life_s / 5);
  if (submission.max_time_s) {
    const std::int64_t life_s = target.start_within_s + *submission.max_time_s + kTimeToEnd + target.grace_s;
    if (life_s < budget.life_s) {
      budget.life_s = life_s;
      budget.grace_s = target.grace_s;
      budget.limit = "--max-time " + format_duration(static_cast<double>(*submission.max_time_s));
    }
  }
  budget.job_s = budget.life_s - budget.grace_s - std::min(kTimeToEnd, budget.life_s / 10);
  budget.start_within_s = std::min(target.start_within_s, budget.job_s);
  return budget;
}

std::string min_cuda_of(const Target& target) {
  // RunPod's own images and PyTorch's wheels need this version. Guessing too high only narrows the choice of hosts.
  constexpr const char* kIfUnknown = "12.8";
  if (!target.min_cuda.empty()) return target.min_cuda;
  const std::string image = lowercase(target.image);
  for (const char* form : {R"(cuda[-_:]?(\d\d)[._](\d+))", R"((?:^|[^a-z])cu(?:da)?(\d\d)(\d))"}) {
    if (std::smatch found; std::regex_search(image, found, std::regex(form))) return found.str(1) + '.' + found.str(2);
  }
  return kIfUnknown;
}

std::vector<Offer> choose_offers(const Submission& submission, const std::map<std::string, double>& prices,
                                 std::vector<std::string>& excluded) {
  std::vector<Offer> offers;
  for (const std::string& wanted : submission.target.gpu) {
    std::string why_not;
    const std::string type = resolve(wanted, prices, why_not);
    const double price = type.empty() ? 0 : prices.at(type) * static_cast<double>(submission.gpus.value_or(1));
    if (price > submission.target.max_price.value_or(price))
      why_not = std::format("{} costs {} an hour, over max_price", type, format_dollars(price));
    if (why_not.empty()) {
      offers.push_back({.gpu = type, .usd_per_hour = price});
    } else {
      excluded.push_back(why_not);
    }
  }
  if (offers.empty())
    throw bad_input(
        std::format("no suitable GPU type in RunPod's {} cloud: {}", submission.target.cloud, join(excluded, "; ")));
  return offers;
}

}  // namespace stallwatch::targets
