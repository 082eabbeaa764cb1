// The inputs of an operator, as torch's profiler records them with `record_shapes`.
#pragma once

#include <string_view>
#include <vector>

#include "timeline/profile/profile.hpp"

namespace stallwatch {

// A trace keeps an operator's inputs as one text: their shapes, their types and their values, with kBetweenFields
// between those. Each field has kAfterInput after every input. A shape has kAfterSize after every size, and a list of
// tensors has kAfterTensor after every shape.
inline constexpr char kBetweenFields = '|';
inline constexpr char kAfterInput = ';';
inline constexpr char kAfterTensor = '/';
inline constexpr char kAfterSize = ',';

using Shape = std::vector<double>;

struct Input {
  std::vector<Shape> tensors;  // There are several for a list, and none for anything but a tensor.
  std::string_view type;
  std::vector<double> values;  // These are set for a scalar or a list of them. True is 1.

  // It is empty unless the input is one tensor.
  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] Precision precision() const;
  [[nodiscard]] double element_bytes() const;
  [[nodiscard]] double bytes() const;
};

// The result points into `text`.
std::vector<Input> parse_inputs(std::string_view text);

// Multiplies the sizes from the one at `from` on.
double count_elements(const Shape& shape, std::size_t from = 0);

}  // namespace stallwatch
