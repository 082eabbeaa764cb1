// Fits the tensors that a caller has to those that a model takes.
#pragma once

#include <optional>

#include "inference/tensor.hpp"

namespace stallwatch::inference {

// One for each input that is fed, named as in `specs`. Only one whose type differs is copied. Throws ModelError.
//
// Floats become other floats, and integers other integers that hold them. Leading dimensions of 1 are added, and flat
// data takes the declared shape if there is one way for it to.
std::vector<Tensor> fit_inputs(std::span<const TensorSpec> specs, std::span<const stallwatch_tensor> given,
                               std::optional<std::int64_t> sample_rate);

// "'a', 'b'"
std::string list_names(std::span<const TensorSpec> specs);

}  // namespace stallwatch::inference
