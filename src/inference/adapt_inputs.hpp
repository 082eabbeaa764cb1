// Adapts the caller's tensors to the inputs that a model declares.
#pragma once

#include <optional>

#include "inference/tensor.hpp"

namespace stallwatch::inference {

// Returns one tensor for each input that is fed, named as in `specs`. Only a tensor whose type differs is copied.
// Floats convert to other floats, and integers to integers that can hold them. Leading dimensions of 1 are added, and
// flat data takes the declared shape if that is unambiguous. Throws ModelError.
std::vector<Tensor> adapt_inputs(std::span<const TensorSpec> specs, std::span<const stallwatch_tensor> given,
                                 std::optional<std::int64_t> sample_rate);

// Returns the quoted names, as in "'a', 'b'".
std::string list_names(std::span<const TensorSpec> specs);

}  // namespace stallwatch::inference
