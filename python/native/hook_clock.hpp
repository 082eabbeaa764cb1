// The clock that hooks measure lengths of time with, and their own cost.
#pragma once

#include <algorithm>

#include "probe/hook_api.hpp"

namespace stallwatch::native {

// It starts anywhere above 0. The GIL guards its state.
inline Nanos hook_time() {
  static constinit std::uint64_t ticks = 0;
  static constinit Nanos time = 1;
  return time += stallwatch_hook_lap(&ticks);
}

// Owns up to the time of its scope, by timing one in eight at random. Anything over 50 µs is the thread losing its core
// or the GIL, not our doing.
class HookCost {
 public:
  HookCost() = default;
  HookCost(const HookCost&) = delete;
  HookCost& operator=(const HookCost&) = delete;
  ~HookCost() {
    if (begin_ != 0) stallwatch_hook_cost(kOneIn * std::min(hook_time() - begin_, 50 * kMicrosecond));
  }

 private:
  static constexpr std::uint32_t kOneIn = 8;

  static bool is_drawn() {
    static constinit std::uint32_t chance = 0;
    chance = (chance * 1'664'525) + 1'013'904'223;
    return chance <= UINT32_MAX / kOneIn;
  }

  Nanos begin_ = is_drawn() ? hook_time() : 0;
};

}  // namespace stallwatch::native
