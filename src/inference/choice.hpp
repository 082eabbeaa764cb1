// `auto`: measures the providers on a model, and remembers the quickest that gives the CPU's outputs.
#pragma once

#include "inference/model.hpp"

namespace stallwatch::inference {

struct Hints {
  std::string task;
  bool has_static_shapes = false;
  std::int64_t bytes = 0;
};

// The likeliest first. Of two that measure alike, the earlier is chosen.
std::vector<std::string> order_candidates(std::vector<std::string> offered, const Hints& hints);

// Why `outputs` are not those of `reference`; empty if they are. `again` is a second run of the reference: of an
// output that differs between those, as one with noise in it does, only the type and the rank are compared.
std::string find_disagreement(std::span<const stallwatch_tensor> reference, std::span<const stallwatch_tensor> again,
                              std::span<const stallwatch_tensor> outputs);

// Each throws ModelError if the model does not run on the CPU.
std::vector<Candidate> measure_candidates(const ModelFile& file, const ModelOptions& options,
                                          std::span<const stallwatch_tensor> inputs = {});
// As Model's constructor, but `options` may leave the provider open.
std::shared_ptr<Model> load_model(const ModelFile& file, ModelOptions options,
                                  std::span<const stallwatch_tensor> warm_up_inputs = {});

}  // namespace stallwatch::inference
