#include "timeline/curve.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stallwatch {

void Bucket::merge(const Bucket& other) {
  first_step = std::min(first_step, other.first_step);
  last_step = std::max(last_step, other.last_step);
  nonfinite += other.nonfinite;
  if (other.finite <= 0) return;
  finite += other.finite;
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  const double weight = static_cast<double>(other.finite) / static_cast<double>(finite);
  // A running mean avoids a sum that could overflow.
  mean = std::min(std::max((mean * (1 - weight)) + (other.mean * weight), min), max);
}

void Curve::add(std::int64_t step, double value) {
  add(std::isfinite(value) ? Bucket{step, step, 1, 0, value, value, value} : Bucket{step, step, 0, 1});
}

void Curve::add(const Bucket& bucket) {
  const auto key = [&](const Bucket& each) { return each.first_step >> shift_; };
  while (shift_ < 63 && key(bucket) != bucket.last_step >> shift_) coarsen();
  count_ += bucket.finite + bucket.nonfinite;
  const bool is_latest = !buckets_.empty() && key(buckets_.back()) == key(bucket);
  const auto place = is_latest ? buckets_.end() - 1 : std::ranges::lower_bound(buckets_, key(bucket), {}, key);
  if (place != buckets_.end() && key(*place) == key(bucket)) return place->merge(bucket);
  buckets_.insert(place, bucket);
  while (buckets_.size() >= most_ && shift_ < 63) coarsen();
}

void Curve::coarsen() {
  ++shift_;
  std::size_t kept = 0;
  for (const Bucket& bucket : buckets_) {
    if (kept > 0 && buckets_[kept - 1].first_step >> shift_ == bucket.first_step >> shift_) {
      buckets_[kept - 1].merge(bucket);
    } else {
      buckets_[kept++] = bucket;
    }
  }
  buckets_.resize(kept);
}

}  // namespace stallwatch
