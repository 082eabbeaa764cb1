// How one stage of a Pipeline runs.
#pragma once

#include <stallwatch/channel.hpp>

namespace stallwatch {

struct StageOptions {
  std::size_t replicas = 1;               // Each replica calls its own copy of the function.
  bool ordered = false;                   // If this is set, replicas emit results in the order of their inputs.
  std::size_t capacity = kUsualCapacity;  // This applies to each output channel.
  std::chrono::microseconds linger = kUsualLinger;
};

}  // namespace stallwatch
