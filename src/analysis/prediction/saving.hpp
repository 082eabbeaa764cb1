// Estimates what a job gains by saving a share of its time, and the input of loops that the replay cannot follow.
#pragma once

#include "analysis/facts/facts.hpp"
#include "analysis/prediction/prediction.hpp"

namespace stallwatch {

// JAX returns from a call before its work is done, so that work overlaps whatever the loop does next.
bool is_asynchronous(const Facts& facts);

// It keeps no reference to the facts.
class SavingEstimator {
 public:
  explicit SavingEstimator(const Facts& facts);

  [[nodiscard]] Gain save(double share) const;
  // It answers `without=input` for JAX and Keras, and Keras's number of workers. It is empty for anything else.
  [[nodiscard]] std::optional<Gain> estimate(const replay::Change& change) const;

 private:
  double length_s_ = 0;
  Figure per_s_;
  double most_saved_ = 0.99;
  Figure input_share_;
  std::int64_t waiting_workers_ = 0;  // A PyDataset's workers are threads, so only those that wait are sure to overlap.
};

}  // namespace stallwatch
