// A thread's write position in its ring. Spans write through it inline, since a call would add a fifth to their cost.
//
// Programs are compiled against this layout, so it must never change. A future library with another kind of ring can
// give them a cursor that is always full, which makes them call the C ABI.
#pragma once

#include <stallwatch/stallwatch.h>

#include <cstddef>
#include <cstdint>

// The cursor's offset from the thread pointer, which is the same for every thread.
extern "C" __attribute__((visibility("default"))) std::ptrdiff_t stallwatch_cursor_offset;

namespace stallwatch::detail {

struct Cursor {
  static constexpr std::uint64_t kRecords = std::uint64_t{1} << 18;
  static constexpr std::uint8_t kSpanBegin = 6;
  static constexpr std::uint8_t kSpanEnd = 7;

  std::uint64_t head = 0;
  std::uint64_t limit = 0;         // This bounds `head`. It is 0 unless the clock is the cycle counter.
  std::uint64_t* words = nullptr;  // Each record takes two words.
  std::uint64_t* published = nullptr;

  // Returns false if the caller must go through the library instead.
  bool write([[maybe_unused]] std::uint8_t kind, [[maybe_unused]] std::uint64_t payload) noexcept {
#ifdef __x86_64__
    const std::uint64_t at = head;
    if (__builtin_expect(at >= limit, 0)) return false;
    std::uint64_t* record = words + (2 * (at % kRecords));
    __builtin_prefetch(record + 64, 1);
    record[0] = (__builtin_ia32_rdtsc() << 8) | kind;
    record[1] = payload;
    head = at + 1;
    __atomic_store_n(published, at + 1, __ATOMIC_RELEASE);
    return true;
#else
    return false;
#endif
  }
};

inline bool write_inline([[maybe_unused]] std::uint8_t kind, [[maybe_unused]] std::uint64_t payload) noexcept {
#ifdef __x86_64__
  // The compiler would cache a thread_local's address, but a fiber may end its span on another thread.
  char* thread = nullptr;
  __asm__ volatile("mov {%%fs:0, %0|%0, QWORD PTR fs:0}" : "=r"(thread));
  return reinterpret_cast<Cursor*>(thread + stallwatch_cursor_offset)->write(kind, payload);
#else
  return false;
#endif
}

inline void begin_span(stallwatch_name name) noexcept {
  if (!write_inline(Cursor::kSpanBegin, name)) stallwatch_span_begin(name);
}

inline void end_span(stallwatch_name name) noexcept {
  if (!write_inline(Cursor::kSpanEnd, name)) stallwatch_span_end(name);
}

}  // namespace stallwatch::detail
