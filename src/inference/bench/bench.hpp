// Measures a model under the settings that the search asks for, and makes a run of what it found.
#pragma once

#include "inference/bench/search.hpp"
#include "inference/model.hpp"
#include "timeline/run.hpp"

namespace stallwatch::inference {

struct BenchPlan {
  std::string path;
  ModelOptions options;
  SearchSpace space;  // with no providers for all that give the CPU's outputs
  std::function<void(const std::string&)> progress;
};

// The run's intervals are the last windows of the best setting. It lacks its start. Throws ModelError.
Run bench(BenchPlan plan);

}  // namespace stallwatch::inference
