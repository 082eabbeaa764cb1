// Estimates changes to generation and to maps from formulas. docs/generation.md and docs/data.md give them.
#pragma once

#include "analysis/prediction/prediction.hpp"

namespace stallwatch {

// These two return how many times faster the time in `generate` gets.
Gain estimate_batch(const GenerationReport& generation, double batch_size, std::int64_t threads);
std::optional<Gain> estimate_kv_cache(const GenerationReport& generation, std::int64_t threads);

// Returns the setting that gives the map its workers.
Setting setting_of(const MapReport& map);
// Returns the map's time with that many workers, or nothing if its own work was not measured.
Figure estimate_map_s(const MapReport& map, std::int64_t workers);

// It keeps no reference to what it was made from.
class WorkloadEstimator {
 public:
  explicit WorkloadEstimator(const Measurements& measured);

  // Returns the gain to the job's rate, or to its whole time if the job mostly does something else. It is empty for a
  // change that is not about this job's generation or maps.
  [[nodiscard]] std::optional<Gain> estimate(const replay::Change& change) const;
  // Returns the gain if the maps took that much less time.
  [[nodiscard]] Gain save_in_maps(double saved_s) const;

 private:
  [[nodiscard]] Gain for_the_job(const Gain& in_generate) const;

  Workloads work_;
  Figure per_s_;
  double whole_s_ = 0;
  std::int64_t threads_ = 1;
};

}  // namespace stallwatch
