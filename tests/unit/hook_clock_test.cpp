#include "../../python/native/hook_clock.hpp"

#include <catch2/catch_test_macros.hpp>
#include <cmath>

namespace stallwatch::testing {
namespace {

// A counter of 2 GHz.
struct PretendClocks {
  static inline Nanos time = 0;
  static inline std::uint64_t slept_ticks = 0;
  static inline float told_rate = 0;

  static Nanos now() { return time; }
  static std::uint64_t ticks() { return (2 * time) + slept_ticks; }
  static float ns_per_tick() { return told_rate; }
};

TEST_CASE("the hooks' clock keeps time through a suspend, whatever rate it is told") {
  for (const float rate : {0.5F, 0.0F, -1.0F, 1e6F, NAN}) {
    CAPTURE(rate);
    PretendClocks::told_rate = rate;
    native::HookClock<PretendClocks> clock;
    for (int reading = 0; reading < 1000; ++reading) {
      PretendClocks::time += kMillisecond;
      PretendClocks::slept_ticks += reading == 500 ? kSecond : 0;
      REQUIRE(std::abs(clock.now() - PretendClocks::time) < kMicrosecond);
    }
  }
}

}  // namespace
}  // namespace stallwatch::testing
