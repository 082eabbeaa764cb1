// A thread's writing end of its ring. The whole hot path is in this file and in detail/cursor.hpp.
#pragma once

#include <stallwatch/detail/cursor.hpp>

#include <cstddef>
#include <cstdint>

#include "events/arena.hpp"
#include "events/clock.hpp"
#include "probe/attachment.hpp"

namespace stallwatch::probe {

static_assert(detail::Cursor::kRecords == arena::kRingRecords && sizeof(arena::Record) == 2 * sizeof(std::uint64_t));
// This layout is compiled into users' programs, so it must not change.
static_assert(offsetof(detail::Cursor, head) == 0 && offsetof(detail::Cursor, limit) == 8 &&
              offsetof(detail::Cursor, words) == 16 && offsetof(detail::Cursor, published) == 24);
static_assert(detail::Cursor::kRecords == 262'144 && detail::Cursor::kSpanBegin == 6 && detail::Cursor::kSpanEnd == 7);
static_assert(Kind{detail::Cursor::kSpanBegin} == Kind::span_begin && Kind{detail::Cursor::kSpanEnd} == Kind::span_end);

// Keep this small, because initial-exec storage is scarce in a library that is loaded late.
struct Writer {
  detail::Cursor cursor;
  std::uint64_t limit = 0;  // The head may advance to here without a further check.
  arena::Ring* ring = nullptr;
  std::uint64_t cpu_read_at = 0;  // This is in ticks.
  std::uint64_t stage = 0;        // The stage event's payload, which is repeated after a gap.
  std::uint32_t dropped = 0;      // This counts events dropped since the last record.
  bool has_stage = false;
  bool gave_up = false;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local Writer writer;

// Claims a ring, or looks for room in it. On failure it counts one dropped event.
[[gnu::cold]] bool make_room(std::uint64_t records);

// Attaches after start-up. It also resumes recording for the next recorder of the same arena.
bool attach_late();

void report_cpu_time(std::uint64_t ticks);

inline std::uint64_t now() { return read_ticks(attachment.uses_cycle_counter); }

inline bool reserve(std::uint64_t records) {
  if (writer.cursor.head + records <= writer.limit) [[likely]]
    return true;
  return make_room(records);
}

inline void append(std::uint64_t ticks, Kind kind, std::uint64_t payload) {
  auto* records = reinterpret_cast<arena::Record*>(writer.cursor.words);
  records[writer.cursor.head++ % arena::kRingRecords] = arena::Record::make(ticks, kind, payload);
}

inline void publish() { writer.ring->head.store(writer.cursor.head, std::memory_order_release); }

[[gnu::noinline]] void emit_with_calls(Kind kind, std::uint64_t payload);

// The fast path calls nothing, so it needs no stack frame.
inline void emit(Kind kind, std::uint64_t payload) {
  if (!writer.cursor.write(static_cast<std::uint8_t>(kind), payload)) emit_with_calls(kind, payload);
}

// Reading a thread's CPU clock is a system call, so it is done only when a long piece of work ends.
inline void end_piece_of_work(std::uint64_t ticks) {
  constexpr std::uint64_t kLongWork = 1 << 20;  // This many ticks is between a third of a millisecond and one.
  if (ticks - writer.cpu_read_at > kLongWork) [[unlikely]]
    report_cpu_time(ticks);
}

}  // namespace stallwatch::probe
