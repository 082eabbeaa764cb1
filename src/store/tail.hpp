// A place in a run file that may still grow.
#pragma once

#include <functional>

#include "store/block.hpp"

namespace stallwatch {

struct Tail {
  // Gives the whole blocks of the next piece, if there are any. An unfinished one waits.
  void read(const Descriptor& file, std::size_t size, const std::function<void(const Scan&)>& use);

  [[nodiscard]] bool has_seen(std::size_t size) const { return looked_to >= size; }

  std::size_t piece_size = 128 << 10;  // of points, a few milliseconds' work
  std::size_t offset = 0;
  std::size_t looked_to = 0;
};

}  // namespace stallwatch
