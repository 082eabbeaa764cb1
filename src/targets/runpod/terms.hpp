// What a pod would cost, and how long it may live.
#pragma once

#include "targets/books.hpp"

namespace stallwatch::targets {

// RunPod's list prices.
inline constexpr double kRunningUsdPerGbMonth = 0.10;
inline constexpr double kStoppedUsdPerGbMonth = 0.20;

// Each time counts from the request to make the pod.
struct Terms {
  double usd_per_hour = 0;  // with its disks
  std::int64_t start_within_s = 0;
  std::int64_t job_s = 0;
  std::int64_t grace_s = 0;
  std::int64_t life_s = 0;
  std::string limit;  // what sets the life, in words

  [[nodiscard]] double most_usd() const { return usd_per_hour * static_cast<double>(life_s) / 3600; }
};

inline constexpr std::int64_t kShortestLifeSeconds = 5;

// `spent_usd` has gone on earlier pods of the run, whose hosts were of no use.
Terms terms_of(const Order& order, double gpus_usd_per_hour, double spent_usd = 0);

// The oldest CUDA that a host's driver may support, as MAJOR.MINOR. On an older one the container never starts.
std::string min_cuda_of(const Target& target);

// The target's GPU types that are on sale under its ceiling, in order. `passed_over` says why not the others.
// Throws Error.
std::vector<Offer> choose_offers(const Order& order, const std::map<std::string, double>& prices,
                                 std::vector<std::string>& passed_over);

}  // namespace stallwatch::targets
