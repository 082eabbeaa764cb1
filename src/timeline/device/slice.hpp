// Something with a start and an end that is known only afterwards, and belongs to no one thread.
#pragma once

#include "events/device.hpp"

namespace stallwatch {

// One side of a range, or a piece of a device's work.
struct Slice {
  Nanos begin = 0;
  Nanos end = 0;
  NameId name = kNoName;
  std::int32_t pid = 0;
  std::int32_t device = kHost;
  std::uint32_t stream = 0;
  Work work = Work::range;
  bool operator==(const Slice&) const = default;
};

}  // namespace stallwatch
