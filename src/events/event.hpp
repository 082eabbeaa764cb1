// The event vocabulary. The numbers are stored in run files: add, never renumber.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace stallwatch {

using Nanos = std::int64_t;
using NameId = std::uint32_t;
using ChannelId = std::uint32_t;

inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;

inline constexpr std::int64_t kNoRank = -1;
inline constexpr NameId kNoName = 0;
inline constexpr ChannelId kNoChannel = 0;

// Each line gives the meaning of an event's subject, then of its argument.
enum class Kind : std::uint8_t {
  thread_begin = 1,   // -, -
  thread_end = 2,     // -, -
  stage = 3,          // name, Role
  task_begin = 4,     // stage name, items
  task_end = 5,       // -, -
  span_begin = 6,     // name, -
  span_end = 7,       // name, -
  call_begin = 8,     // name, -
  call_end = 9,       // name, -
  put = 10,           // channel, depth after it plus 1 (0: not known)
  get = 11,           // channel, depth after it plus 1 (0: not known)
  count = 12,         // -, items in the next put or get when that is not 1
  miss = 13,          // channel, WaitReason
  wait_begin = 14,    // channel for a get or put, else the lock waited on; WaitReason
  wait_end = 15,      // -, 1 if it timed out
  wake = 16,          // a lock that was released while a thread waited on it, -
  step = 17,          // -, items
  cpu = 18,           // -, microseconds on a core since the thread's last such event
  run_queue = 19,     // -, microseconds spent waiting for a core, likewise
  seen = 20,          // Activity, the microseconds that this sample stands for
  gap = 21,           // -, events dropped just before
  phase = 22,         // the Phase that the process's training is in from now on, -
  rephase = 23,       // a Phase, and 256 times the one that it turned out to be; microseconds
  tokens = 24,        // the padding in the next step plus 1 (0: not known), its real tokens
  skipped_step = 25,  // -, items
  fact = 26,          // Fact, value
  loop_begin = 27,    // name, the iterations planned (0: not known)
  iteration = 28,     // the loop's name, iterations since its last such event
  device_wait = 29,   // the place where the thread has just been blocked by a device, microseconds
  timing = 30,        // a name in one of the domains of serving.hpp, microseconds
  hold = 31,          // a lock that has just been taken, 1 if processes share it
  release = 32,       // a lock, likewise

  // These occur only in rings. The recorder takes them out.
  data = 64,           // eight bytes that belong to the next record of another kind
  metric = 65,         // name, -; after data with the value, then the step
  note = 66,           // NoteKind, size; after data with the text
  channel = 67,        // channel, -; after data with the name and the capacity
  program = 68,        // the script's name, -; makes the thread a stage
  pool_thread = 69,    // the call's name, the id of a thread that serves it
  gil = 70,            // the low and the high half of the address of CPython's lock
  python_thread = 71,  // the halves of the address of the thread's state
  python_code = 72,    // the halves of the address of PyCode_Type, with the minor version in its top byte
  // Each of these follows data with its struct from device.hpp.
  marker = 73,
  device_work = 74,
  device_call = 75,
  device_window = 76,
  device = 77,
  device_segment = 78,
  memory = 79,
  region = 80,
  // And these, with its struct from model.hpp.
  model = 81,
  model_nodes = 82,
  serves = 83,  // -, -; the thread's event loop listens for requests
  // And these, with its struct from workloads.hpp.
  token = 84,
  request = 85,
  map = 86,
  compile = 87,
  // These two are described in progress.hpp.
  advance = 90,         // a name or none, Advance
  advancing_loop = 91,  // after data with its struct
};

enum class Role : std::uint8_t {
  replica = 0,     // does the stage's work
  helper = 1,      // only its CPU time counts; with no name, to whichever stage keeps it busy
  pool = 2,        // as a helper, to the stages that make the named call
  sampled = 3,     // a replica known only from samples
  background = 4,  // a replica that the job does not wait for at its end
};

enum class WaitReason : std::uint8_t { get, put, lock, condition, future, join };
inline constexpr std::size_t kWaitReasons = 6;

// What a thread outside any recorded wait was doing when it was looked at.
enum class Activity : std::uint8_t { python, native, gil, thread, sleep, disk, pipe, network, child, other, requests };
inline constexpr std::size_t kActivities = 11;

enum class NoteKind : std::uint8_t { info, warning, error, unseen, hook, version, setting };
inline constexpr std::size_t kNoteKinds = 7;

struct Event {
  Nanos time = 0;  // since the start of the run
  Kind kind{};
  std::uint32_t subject = 0;
  std::uint32_t arg = 0;

  bool operator==(const Event&) const = default;
};

struct ThreadId {
  std::int32_t pid = 0;
  std::int32_t tid = 0;  // not above 0 for the CPU time of threads or children too brief to be sampled

  auto operator<=>(const ThreadId&) const = default;
};

constexpr bool subject_is_name(Kind kind) {
  return kind == Kind::stage || kind == Kind::task_begin || (kind >= Kind::span_begin && kind <= Kind::call_end) ||
         (kind >= Kind::loop_begin && kind <= Kind::timing);
}

constexpr bool subject_is_channel(Kind kind, std::uint32_t arg) {
  return kind == Kind::put || kind == Kind::get || kind == Kind::miss ||
         (kind == Kind::wait_begin && arg <= static_cast<std::uint32_t>(WaitReason::put));
}

}  // namespace stallwatch
