// Reports one thread's puts and gets. Those of a loop that does nothing else would overflow its ring, so once they have
// come fast for long they are added up and reported a batch at a time: the counts stay exact, and the times are
// sampled.
#pragma once

#include <stallwatch/stallwatch.h>

#include <algorithm>
#include <array>

#include "events/event.hpp"

namespace stallwatch::native {

class MoveBatcher {
 public:
  void add(stallwatch_channel* channel, bool is_put, std::uint32_t items, std::uint32_t depth, Nanos now) {
    const bool is_quick = now - latest_ < kQuick;
    latest_ = now;
    heat_ = std::clamp(heat_ + (is_quick ? 1 : -kCooling), 0, 2 * kHot);
    if (!is_quick || heat_ < kHot) {
      flush();
      report(is_put, channel, items, depth);
      return;
    }
    Batch& batch = batches_[is_put ? 1 : 0];
    if (batch.channel.id != channel->id || batch.items >= kMostItems) {
      if (batch.items != 0) flush();
      batch.channel = *channel;
    }
    batch.items += items;
    batch.depth = depth;
  }

  // Call it before the thread waits, changes its stage or ends.
  void flush() {
    for (const bool is_put : {true, false}) {
      Batch& batch = batches_[is_put ? 1 : 0];
      if (batch.items != 0) report(is_put, &batch.channel, batch.items, batch.depth);
      batch.items = 0;
    }
  }

 private:
  static constexpr Nanos kQuick = 2 * kMicrosecond;
  static constexpr int kHot = 2048;  // Batching begins after this many quick moves in a row.
  static constexpr int kCooling = 16;
  static constexpr std::uint32_t kMostItems = 128;

  struct Batch {
    stallwatch_channel channel{};
    std::uint32_t items = 0;
    std::uint32_t depth = 0;
  };

  static void report(bool is_put, stallwatch_channel* channel, std::uint32_t items, std::uint32_t depth) {
    (is_put ? stallwatch_put : stallwatch_get)(channel, items, depth);
  }

  Nanos latest_ = 0;
  int heat_ = 0;
  std::array<Batch, 2> batches_{};
};

}  // namespace stallwatch::native
