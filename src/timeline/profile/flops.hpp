// Counts an operator's FLOPs and bytes from its shapes. docs/profile.md states the conventions.
#pragma once

#include "timeline/profile/shapes.hpp"

namespace stallwatch {

enum class OperatorKind : std::uint8_t { other, matmul, convolution, attention, recurrent };

struct OperatorCost {
  OperatorKind kind{};
  Precision precision{};
  double flops = 0;  // It is 0 for the kind `other`, and where the shapes are missing.
  double bytes = 0;
  // These two describe a matrix product: its rows are multiples of 8 elements, and it has a matrix for each sample.
  bool is_aligned = false;
  bool is_batched = false;
};

// `inputs` is in the form that shapes.hpp describes.
OperatorCost cost_of(std::string_view name, std::string_view inputs);

// Whether an operator's or a kernel's name says that it multiplies matrices, in any of the four ways.
bool is_named_as_matmul(std::string_view name);

// Whether a kernel's name says that it does work that counts as no FLOPs.
bool is_named_as_elementwise(std::string_view kernel);

// Whether a kernel's name says that it rounds 32-bit floats to TF32 for the tensor cores.
bool is_named_as_tf32(std::string_view kernel);

}  // namespace stallwatch
