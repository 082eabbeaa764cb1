// Holds any number of points in bounded memory. Neighbouring steps share a bucket, which keeps their minimum and
// maximum.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace stallwatch {

struct Bucket {
  std::int64_t first_step = 0;
  std::int64_t last_step = 0;
  std::int64_t finite = 0;
  std::int64_t nonfinite = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double mean = 0;

  void merge(const Bucket& other);
  bool operator==(const Bucket&) const = default;
};

struct StepRange {
  std::int64_t first = std::numeric_limits<std::int64_t>::min();
  std::int64_t last = std::numeric_limits<std::int64_t>::max();

  bool operator==(const StepRange&) const = default;
};

class Curve {
 public:
  explicit Curve(std::size_t most_buckets = 1024) : most_(most_buckets) {}

  // Points may be added in any order.
  void add(std::int64_t step, double value);
  void add(const Bucket& bucket);

  // The buckets are sorted by step.
  [[nodiscard]] const std::vector<Bucket>& buckets() const { return buckets_; }
  // The curve must not be empty.
  [[nodiscard]] StepRange steps() const { return {buckets_.front().first_step, buckets_.back().last_step}; }
  [[nodiscard]] bool has_single_steps() const { return shift_ == 0; }
  [[nodiscard]] std::int64_t count() const { return count_; }

 private:
  void coarsen();

  std::size_t most_;
  int shift_ = 0;  // A bucket holds the steps that differ only in this many low bits.
  std::int64_t count_ = 0;
  std::vector<Bucket> buckets_;
};

}  // namespace stallwatch
