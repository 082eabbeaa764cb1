// A read position in a run file that may still grow.
#pragma once

#include <functional>

#include "store/block.hpp"

namespace stallwatch {

struct Tail {
  // Passes the complete blocks of the next piece to `use`. An unfinished block is left for the next call.
  void read(const Descriptor& file, std::size_t size, const std::function<void(const Scan&)>& use);

  [[nodiscard]] bool has_seen(std::size_t size) const { return scanned_to >= size; }

  std::size_t piece_size = 128 << 10;  // This many bytes of points take a few milliseconds to read.
  std::size_t offset = 0;
  std::size_t scanned_to = 0;
};

}  // namespace stallwatch
