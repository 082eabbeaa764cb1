// What a job tells the hang rule, and only while there is one. None of it is stored.
#pragma once

#include <cstddef>
#include <cstdint>

#include "events/event.hpp"

namespace stallwatch {

// It is set in the environment of a job that has a hang rule.
inline constexpr const char* kWatchProgressVariable = "STALLWATCH_WATCH_PROGRESS";

// What a thread has just done. This is the argument of Kind::advance.
enum class Advance : std::uint8_t {
  step,  // or a call of a bar's update
  model_call,
  backward,
  batch,
  bar,         // an item of its iterator
  pool_item,   // it finished one item of a task that has several
  mark,        // it ended a span or logged a metric
  queue,       // it put or got an item
  layer_call,  // within a model, whose one call may decode for minutes
  // These are for a pool that has no stage. The event's subject names the work.
  tasks_submitted,
  task_began,
  task_ended,
};
inline constexpr std::size_t kAdvances = 12;

// Identifies a chain of calls, from the innermost caller outwards, alike in the job and in the recorder.
constexpr std::uint64_t add_caller(std::uint64_t path, std::uint64_t code_address, std::int64_t line) {
  constexpr std::uint64_t kPrime = 0x100000001b3;
  return (((path ^ code_address) * kPrime) ^ static_cast<std::uint64_t>(line)) * kPrime;
}

// One span of a Python loop in which the sending thread has advanced more than once. Offsets count units of two bytes.
struct LoopRecord {
  static constexpr Kind kKind = Kind::advancing_loop;

  std::uint64_t code = 0;     // the address of the code object that holds it
  std::uint64_t callers = 0;  // by add_caller
  std::int32_t begin = 0;
  std::int32_t end = 0;
  std::int32_t fetch_begin = 0;  // of what takes a for loop's next item; a while loop has no such part
  std::int32_t fetch_end = 0;
  std::int32_t size = 0;  // of all the loop's spans
  std::int32_t line = 0;

  bool operator==(const LoopRecord&) const = default;
};

}  // namespace stallwatch
