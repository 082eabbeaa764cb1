// Times each decoding step of the request that this thread is serving. hooks/generation tells where requests begin.
#pragma once

#include "hook_clock.hpp"

namespace stallwatch::native {

struct Decoding {
  bool is_timed = false;
  bool has_begun = false;  // The loop has asked once whether to go on, which it does before its first step too.
  std::uint32_t steps = 0;
  std::uint32_t sequences = 0;
  std::uint32_t length = 0;
  Nanos since = 0;
  Nanos model_returned = 0;
};

inline constinit thread_local Decoding decoding;

}  // namespace stallwatch::native
