// Tracks the depth of one channel through an interval.
#pragma once

#include <cstdint>
#include <vector>

#include "timeline/names.hpp"
#include "timeline/totals.hpp"

namespace stallwatch {

class ChannelMeter {
 public:
  void declare(NameId name, std::int64_t capacity) {
    name_ = name;
    capacity_ = capacity;
  }

  // Adds a put, get or miss by `stage`. Events of different threads may arrive in any order until the next settle().
  void add(const Event& event, NameId stage, std::uint32_t count);
  void settle();
  void close(ChannelId id, const Names& names, Totals& interval);
  [[nodiscard]] bool has_unsettled() const { return !moves_.empty(); }

 private:
  struct Move {
    Nanos time;
    std::int32_t change;
    std::uint32_t depth_plus_one;
  };
  struct Link {
    NameId stage;
    LinkTotals totals;
  };

  LinkTotals& link_of(NameId stage);
  void advance(Nanos time);

  NameId name_ = kNoName;
  std::int64_t capacity_ = 0;
  std::vector<Move> moves_;
  std::vector<Link> links_;
  std::int64_t depth_ = 0;
  Nanos since_ = 0;
  double item_ns_ = 0;
  Nanos nonempty_ns_ = 0;
};

}  // namespace stallwatch
