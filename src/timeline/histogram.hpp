// A histogram of durations, accurate to 3%. It stores only the range of buckets in use, because a run has one for each
// name in each interval.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "events/event.hpp"

namespace stallwatch {

class Histogram {
 public:
  // A bucket's key is a float's exponent and its first four bits of mantissa.
  static constexpr std::int64_t kKeys = 1 << 12;

  void add(Nanos duration, std::int64_t count = 1) {
    add_to(std::bit_cast<std::int32_t>(static_cast<float>(duration | 1)) >> kShift, count);
  }

  void add_to(std::int64_t key, std::int64_t count) {
    if (key < first_key_ || key >= first_key_ + std::ssize(counts_)) [[unlikely]]
      widen_to(key);
    counts_[static_cast<std::size_t>(key - first_key_)] += count;
  }

  void merge(const Histogram& other) {
    for (std::int64_t key = other.first_key_; const std::int64_t count : other.counts_) add_to(key++, count);
  }

  [[nodiscard]] std::optional<double> quantile_ns(double share) const {
    double left = 0;
    for (const std::int64_t count : counts_) left += share * static_cast<double>(count);
    for (auto key = static_cast<std::uint32_t>(first_key_); const std::int64_t count : counts_) {
      left -= static_cast<double>(count);
      if (left <= 0) return std::bit_cast<float>((key << kShift) | kMiddle);
      ++key;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::int64_t first_key() const { return first_key_; }
  [[nodiscard]] const std::vector<std::int64_t>& counts() const { return counts_; }
  bool operator==(const Histogram&) const = default;

 private:
  static constexpr int kShift = 19;
  static constexpr std::uint32_t kMiddle = 1U << (kShift - 1);

  void widen_to(std::int64_t key) {
    if (counts_.empty()) first_key_ = key;
    if (key >= first_key_) {
      counts_.resize(static_cast<std::size_t>(key - first_key_ + 1));
    } else {
      counts_.insert(counts_.begin(), static_cast<std::size_t>(first_key_ - key), 0);
      first_key_ = key;
    }
  }

  std::int64_t first_key_ = 0;
  std::vector<std::int64_t> counts_;
};

}  // namespace stallwatch
