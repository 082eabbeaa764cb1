// Prints, for each way to make a span, its median cost in nanoseconds and that of two bare clock reads.
#include <stallwatch/stallwatch.hpp>

#include <nvtx3/nvToolsExt.h>

#include <barrier>
#include <thread>

#include "bursts.hpp"

using stallwatch::compare;

int main() {
  const auto macro = [] { STALLWATCH_SPAN("span"); };
  compare("macro", macro, [] {});
  if (!stallwatch::recording()) return 0;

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
