#include "tuning/pairs.hpp"

#include <algorithm>
#include <cmath>

namespace stallwatch::tuning {
namespace {

constexpr double kSmallestGain = 1.04;
constexpr double kObviousGain = 1.4;
constexpr double kObviousLoss = 0.6;
// These three are half-widths of a 95% interval, in logarithms.
constexpr double kBetweenLaunches = 0.07;
constexpr double kToWholeRuns = 0.02;
constexpr double kToWholeRunsForGain = 0.12;

// Student's t at 97.5%. The first entry stands for a single pair, whose spread is assumed.
double student_t(std::size_t freedom) {
  constexpr std::array kSmall{12.71, 12.71, 4.30, 3.18, 2.78, 2.57};
  return freedom < kSmall.size() ? kSmall[freedom] : 1.96 + (2.8 / static_cast<double>(freedom));
}

Speedup around(double log_value, double margin) {
  return {.value = std::exp(log_value), .low = std::exp(log_value - margin), .high = std::exp(log_value + margin)};
}

}  // namespace

double Pairs::before_per_s() const {
  double sum = 0;
  for (const auto& [before, after] : pairs_) sum += before;
  return static_cast<double>(pairs_.size()) / sum;
}

Speedup Pairs::speedup() const {
  constexpr double kAssumedSpread = 0.05;
  const auto count = static_cast<double>(pairs_.size());
  double mean = 0;
  for (const auto& [before, after] : pairs_) mean += std::log(before / after) / count;
  double squares = 0;
  for (const auto& [before, after] : pairs_) squares += std::pow(std::log(before / after) - mean, 2);
  const double spread = count > 1 ? std::sqrt(squares / (count - 1)) : kAssumedSpread;
  return around(
      mean, std::hypot(student_t(pairs_.size() - 1) * spread / std::sqrt(count), are_separate_ ? kBetweenLaunches : 0));
}

Speedup Pairs::claim() const {
  const Speedup seen = speedup();
  const double gain = std::log(seen.value);
  return around(gain, std::hypot(std::log(seen.high) - gain, kToWholeRuns + (kToWholeRunsForGain * std::abs(gain))));
}

bool Pairs::is_a_gain() const {
  if (size() < 2) return false;
  const bool is_obvious =
      std::ranges::all_of(pairs_, [](const auto& pair) { return pair.first >= kObviousGain * pair.second; });
  return is_obvious || (speedup().value >= kSmallestGain && speedup().low > 1);
}

bool Pairs::is_decided() const {
  constexpr std::size_t kFewestForASmallGain = 4;
  constexpr std::size_t kMost = 12;
  if (pairs_.empty()) return false;
  const Speedup seen = speedup();
  if (is_a_gain()) return size() >= kFewestForASmallGain || seen.value >= kObviousGain;
  return size() >= kMost || seen.value < kObviousLoss || (size() >= 2 && seen.value < 0.9) ||
         (size() >= 3 && (seen.high < kSmallestGain || seen.value < 0.99)) ||
         (size() >= 6 && seen.value < kSmallestGain);
}

}  // namespace stallwatch::tuning
