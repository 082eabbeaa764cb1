// Prints, for each way to make a span, its median cost in nanoseconds and that of two bare clock reads.
#include <stallwatch/stallwatch.hpp>

#include <nvtx3/nvToolsExt.h>

#include <array>
#include <barrier>
#include <thread>

#include "bursts.hpp"

using stallwatch::compare;

namespace {

// The least that keeping an event takes: a call, a clock read, and a record in a ring of our size that nobody reads.
[[gnu::noinline]] void store_a_record() {
  static std::array<volatile std::uint64_t, std::size_t{2} << 18> ring;
  static volatile std::size_t head = 0;
  const std::size_t at = head % ring.size();
  ring[at] = stallwatch::read_ticks(stallwatch::kHasCycleCounter);
  ring[at + 1] = at;
  head = at + 2;
}

}  // namespace

int main() {
  const auto macro = [] { STALLWATCH_SPAN("span"); };
  compare("macro", macro, [] {});
  if (!stallwatch::recording()) return 0;

  compare(
      "floor",
      [] {
        store_a_record();
        store_a_record();
      },
      [] {});

  const stallwatch_name name = stallwatch::intern("span");
  compare(
      "abi",
      [name] {
        stallwatch_span_begin(name);
        stallwatch_span_end(name);
      },
      [] {});

  compare(
      "nvtx",
      [] {
        nvtxRangePushA("forward_attention");
        nvtxRangePop();
      },
      [] {});

  std::barrier together(2);
  const auto meet = [&] { together.arrive_and_wait(); };
  const std::jthread other([&] { compare(nullptr, macro, meet); });
  compare("threads", macro, meet);
}
