// The shared memory between a job and its recorder: a header, a table of names, rings, and then the table of
// secrets.hpp.
//
// The arena is one sparse, sealed memfd that the recorder holds. A process opens it through
// /proc/RECORDER/fd/N, so it takes no room in /dev/shm, needs no inherited descriptor, and is gone
// with its last user.
//
// A process claims a ring by swapping its pid into `owner`; one of its threads writes at a time,
// between a thread_begin and a thread_end. The writer fills records and then publishes `head`. The
// recorder reads up to `head` and then publishes `tail`. Both count records and never wrap. A writer
// that is kRingRecords ahead of `tail` drops and counts. The recorder frees the rings of a process
// that has gone, and those marked `retired`.
//
// Neither side trusts the other: every index taken from here is masked or checked before use.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "events/event.hpp"

namespace stallwatch::arena {

// Its value is "INODE:PATH". The inode tells our memfd from whatever a reused pid has open there.
inline constexpr const char* kVariable = "STALLWATCH_ARENA";
inline constexpr std::uint64_t kMagic = 0x31'41'4e'45'52'41'57'53;  // "SWARENA1"

inline constexpr std::size_t kRings = 4096;
inline constexpr std::size_t kRingRecords = std::size_t{1} << 18;
inline constexpr std::size_t kNames = std::size_t{1} << 14;
inline constexpr std::size_t kNameBytes = 244;
inline constexpr std::size_t kNoteBytes = 2000;
inline constexpr std::size_t kErrorBytes = 64'000;  // an error may hold the traceback of another process
inline constexpr NameId kOverflowName = kNames;
inline constexpr ChannelId kSharedChannel = 1U << 31;  // the id means the same in every process

// In a ring, thread_begin has the thread's id as its argument, and cpu has the thread's whole CPU
// time in nanoseconds as its payload.
struct Record {
  std::uint64_t stamp;  // the clock's ticks, shifted up to make room for the Kind
  std::uint64_t payload;

  static constexpr Record make(std::uint64_t ticks, Kind kind, std::uint64_t payload) {
    return {.stamp = (ticks << 8) | static_cast<std::uint8_t>(kind), .payload = payload};
  }
  [[nodiscard]] constexpr Kind kind() const { return static_cast<Kind>(stamp & 0xff); }
  [[nodiscard]] constexpr std::uint32_t subject() const { return static_cast<std::uint32_t>(payload); }
  [[nodiscard]] constexpr std::uint32_t arg() const { return static_cast<std::uint32_t>(payload >> 32); }
};

constexpr std::uint64_t pack(std::uint32_t subject, std::uint32_t arg) { return subject | (std::uint64_t{arg} << 32); }

struct Ring {
  alignas(64) std::atomic<std::uint64_t> head;
  std::atomic<std::uint64_t> dropped;
  std::atomic<std::int32_t> owner;
  std::atomic<std::uint32_t> retired;
  std::atomic<std::int32_t> writer;  // the thread's id, for a recorder that starts in mid-stream
  alignas(64) std::atomic<std::uint64_t> tail;
};

// A slot of an open-addressing table; its index is the NameId. Slot 0 stays empty.
struct Name {
  std::atomic<std::uint64_t> hash;
  std::atomic<std::uint32_t> size_plus_one;  // 0 until the text is whole
  std::array<char, kNameBytes> text;
};

// The recorder moves a profile to one of the two `wanted` states, and from an outcome back to `none`. The process that
// swaps in `taken` makes it, and sets the outcome.
enum class ProfileState : std::uint32_t {  // NOLINT(performance-enum-size): it is an atomic word in shared memory.
  none,
  wanted_now,
  wanted_when_warm,
  taken,
  written,
  lost_to_profiler,  // The job's own profiler was running, or started meanwhile.
  lost_to_exit,
  lost_to_size,
  lost_to_pauses,
  lost_to_error,
};

struct ProfileExchange {
  std::atomic<ProfileState> state;
  std::atomic<std::uint32_t> has_steps;  // A process has made a step or called a model, so it can be profiled.
  std::atomic<std::int32_t> taker_pid;   // This process has taken the latest request.
  std::array<char, 4096> path;           // The process writes its trace there.
};

struct Header {
  std::uint64_t magic;
  std::uint64_t pid_namespace;  // pids from any other mean nothing to the recorder
  std::int32_t recorder_pid;
  std::uint32_t uses_cycle_counter;
  std::atomic<std::uint32_t> rings_used;  // no ring at or past this index was ever claimed
  std::atomic<std::uint64_t> threads_without_ring;
  alignas(64) std::atomic<std::uint64_t> hook_ns;  // time in hooks beyond the writing of events
  std::atomic<std::uint32_t> names_used;
  std::atomic<float> ns_per_tick;  // as the recorder last found it
  alignas(64) ProfileExchange profile;
  std::array<Ring, kRings> rings;
  std::array<Name, kNames> names;
};

inline constexpr std::size_t kRingBytes = kRingRecords * sizeof(Record);
inline constexpr std::size_t kHeaderBytes = (sizeof(Header) + 0xffff) & ~std::size_t{0xffff};

constexpr std::size_t ring_offset(std::size_t index) { return kHeaderBytes + (index * kRingBytes); }

}  // namespace stallwatch::arena
