// Measures a model under the settings that the search asks for, and returns the results as a run.
#pragma once

#include "inference/bench/search.hpp"
#include "inference/model.hpp"
#include "timeline/run.hpp"

namespace stallwatch::inference {

struct BenchPlan {
  std::string path;
  ModelOptions options;
  SearchSpace space;  // If it names no providers, all that reproduce the CPU's outputs are searched.
  std::function<void(const std::string&)> progress;
};

// The run's intervals are the last windows of the best setting. The caller fills in its start. Throws ModelError.
Run bench(BenchPlan plan);

}  // namespace stallwatch::inference
