// Implements the provider `auto`: measures each provider on a model, and caches the fastest that reproduces the CPU's
// outputs.
#pragma once

#include "inference/model.hpp"

namespace stallwatch::inference {

struct Hints {
  std::string task;
  bool has_static_shapes = false;
  std::int64_t bytes = 0;
};

// Puts the most promising provider first. Of two that measure alike, the earlier is chosen.
std::vector<std::string> order_candidates(std::vector<std::string> offered, const Hints& hints);

// Returns how `outputs` differ from `reference`, or an empty string. `again` is a second run of the reference. An
// output that differs between those two is nondeterministic, so only its type and rank are compared.
std::string find_disagreement(std::span<const stallwatch_tensor> reference, std::span<const stallwatch_tensor> again,
                              std::span<const stallwatch_tensor> outputs);

// Both functions throw ModelError if the model does not run on the CPU.
std::vector<Candidate> measure_candidates(const ModelFile& file, const ModelOptions& options,
                                          std::span<const stallwatch_tensor> inputs = {});
// Works like Model's constructor, but chooses the provider if `options` names none.
std::shared_ptr<Model> load_model(const ModelFile& file, ModelOptions options,
                                  std::span<const stallwatch_tensor> warm_up_inputs = {});

}  // namespace stallwatch::inference
