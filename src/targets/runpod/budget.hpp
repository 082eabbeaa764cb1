// Computes a pod's price and its time limits.
#pragma once

#include "targets/remote_state.hpp"

namespace stallwatch::targets {

// These are RunPod's list prices for storage.
inline constexpr double kRunningUsdPerGbMonth = 0.10;
inline constexpr double kStoppedUsdPerGbMonth = 0.20;

// Each time counts from the create request.
struct PodBudget {
  double usd_per_hour = 0;  // This includes the disks.
  std::int64_t start_within_s = 0;
  std::int64_t job_s = 0;
  std::int64_t grace_s = 0;
  std::int64_t life_s = 0;
  std::string limit;  // Describes which limit sets the lifetime.

  [[nodiscard]] double most_usd() const { return usd_per_hour * static_cast<double>(life_s) / 3600; }
};

inline constexpr std::int64_t kShortestLifeSeconds = 5;

// `spent_usd` is what the run has already spent on pods whose hosts were rejected.
PodBudget budget_of(const Submission& submission, double gpus_usd_per_hour, double spent_usd = 0);

// Returns the oldest CUDA version, as MAJOR.MINOR, that a host's driver may support. The container does not start on an
// older one.
std::string min_cuda_of(const Target& target);

// Returns the target's GPU types that are available under max_price, in order. `passed_over` receives the reason for
// each of the others. Throws Error if there are none.
std::vector<Offer> choose_offers(const Submission& submission, const std::map<std::string, double>& prices,
                                 std::vector<std::string>& excluded);

}  // namespace stallwatch::targets
