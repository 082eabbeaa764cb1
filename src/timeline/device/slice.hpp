// Defines a time interval that is known only after it has ended, and belongs to no single thread.
#pragma once

#include "events/device.hpp"

namespace stallwatch {

// A slice is the host or device side of a range, or one kernel or copy.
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
