// How one stage of a Pipeline runs.
#pragma once

#include <stallwatch/channel.hpp>

namespace stallwatch {

struct StageOptions {
  std::size_t replicas = 1;               // each calls its own copy of the function
  bool ordered = false;                   // replicas hand results on in the order of their inputs
  std::size_t capacity = kUsualCapacity;  // of each channel out
  std::chrono::microseconds linger = kUsualLinger;
};

}  // namespace stallwatch
