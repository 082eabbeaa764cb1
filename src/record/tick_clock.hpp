// Converts ring timestamps to time since the run began, by interpolating between the last two readings of both clocks.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "events/clock.hpp"

namespace stallwatch {

class TickClock {
 public:
  TickClock(bool uses_cycle_counter, Nanos origin) : uses_cycle_counter_(uses_cycle_counter), origin_(origin) {
    advance();
  }

  // Call this after reading the rings' heads, so that every timestamp up to them is in the past.
  Nanos advance() {
    constexpr Nanos kUndisturbed = 2 * kMicrosecond;
    Nanos before = 0;
    Nanos after = 0;
    std::uint64_t ticks = 0;
    for (int attempt = 0; attempt == 0 || (attempt < 4 && after - before > kUndisturbed); ++attempt) {
      before = monotonic_now();
      ticks = read_ticks(uses_cycle_counter_);
      after = monotonic_now();
    }
    const Nanos now = std::max(before + ((after - before) / 2) - origin_, now_ + 1);
    // A counter that was reset, for example by a suspend, says nothing about its rate.
    if (ticks > ticks_ && ticks_ != 0)
      ns_per_tick_ =
          static_cast<std::int64_t>((static_cast<__int128_t>(now - now_) << kFractionBits) / (ticks - ticks_));
    ticks_ = ticks;
    return now_ = now;
  }

  // Follows a step in the system clock, and ignores the noise of reading it.
  void follow_unix_time(Nanos unix_origin) {
    if (std::abs(unix_origin - unix_origin_) > kMillisecond) unix_origin_ = unix_origin;
  }
  [[nodiscard]] Nanos origin() const { return origin_; }
  // The time comes from the job, so it is clamped.
  [[nodiscard]] Nanos from_unix(Nanos time) const { return std::clamp<Nanos>(time, 0, INT64_MAX / 2) - unix_origin_; }

  [[nodiscard]] Nanos now() const { return now_; }
  [[nodiscard]] float ns_per_tick() const { return std::ldexp(static_cast<float>(ns_per_tick_), -kFractionBits); }

  [[nodiscard]] Nanos time_of(std::uint64_t stamp) const {
    // The stamp lacks the counter's top byte, so the difference is taken in the remaining bits.
    const std::int64_t ticks_ago = static_cast<std::int64_t>((ticks_ << 8) - (stamp & ~std::uint64_t{0xff})) >> 8;
    const __int128_t ago =
        (static_cast<__int128_t>(std::max<std::int64_t>(ticks_ago, 0)) * ns_per_tick_) >> kFractionBits;
    return ago < now_ ? now_ - static_cast<Nanos>(ago) : 0;
  }

 private:
  static constexpr int kFractionBits = 32;

  bool uses_cycle_counter_;
  Nanos origin_;
  Nanos unix_origin_ = 0;
  Nanos now_ = 0;
  std::uint64_t ticks_ = 0;
  std::int64_t ns_per_tick_ = std::int64_t{1} << kFractionBits;
};

}  // namespace stallwatch
