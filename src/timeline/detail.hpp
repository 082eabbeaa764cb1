// Single events, as opposed to their totals.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "timeline/names.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

struct TimeRange {
  Nanos from = 0;
  Nanos to = std::numeric_limits<Nanos>::max();

  [[nodiscard]] Nanos length() const { return to - from; }
  bool operator==(const TimeRange&) const = default;
};

// Who a stretch of events belongs to, said in every block so that each stands alone.
struct ThreadLabel {
  ThreadId id;
  NameId stage = kNoName;  // before the first of the events
  Role role = Role::helper;
};

struct ThreadEvents {
  ThreadLabel thread;
  std::vector<Event> events;
};

struct Detail {
  Names names;
  std::vector<ThreadEvents> threads;  // one for each
  std::vector<StackSample> stacks;
};

// One host's detail, wherever it is kept.
struct DetailSource {
  std::vector<TimeRange> covered;  // in order; what lies between was thinned away or damaged
  std::function<Detail(TimeRange)> read;
};

}  // namespace stallwatch
