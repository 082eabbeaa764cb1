// Encodes slices as the payload of a block, and decodes them.
#pragma once

#include <string>
#include <vector>

#include "store/block.hpp"
#include "timeline/device/slice.hpp"
#include "timeline/names.hpp"

namespace stallwatch {

class SliceEncoder {
 public:
  explicit SliceEncoder(const Names& names) : names_(names) {}

  void add(const Slice& slice) { slices_.push_back(slice); }
  [[nodiscard]] std::size_t size() const { return slices_.size(); }
  [[nodiscard]] BlockLabel label() const;
  // Returns the payload of everything added so far, and resets the encoder.
  std::string finish();

 private:
  const Names& names_;
  std::vector<Slice> slices_;
};

// Names are interned in `names`. Throws Malformed.
std::vector<Slice> decode_slices(std::string_view payload, Names& names);

}  // namespace stallwatch
