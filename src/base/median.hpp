// Computes a median: the upper middle value of an even count, and zero for no values.
#pragma once

#include <algorithm>
#include <vector>

namespace stallwatch {

template <class Number = double>
Number median_of(std::vector<Number> values) {
  if (values.empty()) return {};
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace stallwatch
