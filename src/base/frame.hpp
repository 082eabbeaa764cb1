// A location in a program's source.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace stallwatch {

struct Frame {
  std::string file;
  std::int64_t line = 0;
  std::string function;

  auto operator<=>(const Frame&) const = default;
};

using Stack = std::vector<Frame>;  // The innermost frame comes first.

}  // namespace stallwatch
