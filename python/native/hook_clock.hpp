// The clock that hooks measure lengths of time with, and their own cost.
#pragma once

#include <algorithm>

#include "events/clock.hpp"
#include "probe/hook_api.hpp"

namespace stallwatch::native {

// The monotonic clock, carried on by the cycle counter: between a model's operations, reading it costs far more.
template <class Source>
class HookClock {
 public:
  Nanos now() {
    const std::uint64_t ticks = Source::ticks() - set_at_ticks_;
    if (ticks >= kMostTicks || ns_per_tick_ == 0) [[unlikely]]
      return set();
    return latest_ = std::max(latest_, set_at_ + static_cast<Nanos>(static_cast<float>(ticks) * ns_per_tick_));
  }

 private:
  static constexpr std::uint64_t kMostTicks = 1 << 27;  // That is about 50 ms.

  [[gnu::noinline]] Nanos set() {
    // The rate is in memory that the job can write to, and time that has run ahead cannot be taken back.
    const float rate = Source::ns_per_tick();
    ns_per_tick_ = rate > 0.1F && rate < 1 ? rate : 0;
    set_at_ = Source::now();
    set_at_ticks_ = Source::ticks();
    return latest_ = std::max(latest_, set_at_);
  }

  std::uint64_t set_at_ticks_ = 0;
  Nanos set_at_ = 0;
  Nanos latest_ = 0;
  float ns_per_tick_ = 0;
};

struct MachineClocks {
  static Nanos now() { return monotonic_now(); }
  static std::uint64_t ticks() { return cycle_counter(); }
  static float ns_per_tick() { return stallwatch_hook_ns_per_tick(); }
};

// The GIL guards its state.
inline Nanos hook_time() {
  static constinit HookClock<MachineClocks> clock;
  return clock.now();
}

// Reports the time of its scope as overhead, by timing one in eight at random. Anything over 50 µs is the thread losing
// its core or the GIL, not our doing.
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
