// Individual events, as opposed to their totals.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "timeline/names.hpp"
#include "timeline/profile/step_trace.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

struct TimeRange {
  Nanos from = 0;
  Nanos to = std::numeric_limits<Nanos>::max();

  [[nodiscard]] Nanos length() const { return to - from; }
  bool operator==(const TimeRange&) const = default;
};

// Identifies the thread that a sequence of events belongs to. Every block repeats it, so that each can be read alone.
struct ThreadLabel {
  ThreadId id;
  NameId stage = kNoName;  // This is the stage before the first of the events.
  Role role = Role::helper;
};

struct ThreadEvents {
  ThreadLabel thread;
  std::vector<Event> events;
};

struct Detail {
  Names names;
  std::vector<ThreadEvents> threads;  // There is one entry for each thread.
  std::vector<StackSample> stacks;
};

// Gives access to one host's detail, wherever it is stored.
struct DetailSource {
  std::vector<TimeRange> covered;  // These are in order. The time between them was evicted or is damaged.
  std::function<Detail(TimeRange)> read;
  // It returns the events behind the run's profile, if there are any.
  std::function<std::optional<StepTrace>()> read_step_trace = [] { return std::nullopt; };
};

}  // namespace stallwatch
