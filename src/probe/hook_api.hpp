// What the probe exports for stallwatch's own hooks. Unlike the C ABI, this may change in any release.
#pragma once

#include <stallwatch/stallwatch.h>

#include <stallwatch/detail/cursor.hpp>
#include <string_view>

#include "events/arena.hpp"
#include "events/event.hpp"

extern "C" {
STALLWATCH_API void stallwatch_hook_emit(stallwatch::Kind kind, std::uint32_t subject, std::uint32_t arg) noexcept;
STALLWATCH_API void stallwatch_hook_note(stallwatch::NoteKind kind, const char* text, std::size_t size) noexcept;
// As stallwatch_intern, but numbered names are folded before they crowd out those of stages and metrics.
STALLWATCH_API stallwatch_name stallwatch_hook_intern_range(const char* text, std::size_t size) noexcept;
// Use send_record.
STALLWATCH_API void stallwatch_hook_record(stallwatch::Kind kind, const void* record, std::size_t size) noexcept;
// As stallwatch_stage, for a daemon thread.
STALLWATCH_API void stallwatch_hook_background_stage(stallwatch_name stage) noexcept;
// A wait on something other than a channel; `lock` pairs it with the wake event that ends it.
STALLWATCH_API void stallwatch_hook_wait_begin(stallwatch_wait reason, std::uint32_t lock) noexcept;
// Kind::hold or Kind::release.
STALLWATCH_API void stallwatch_hook_lock(stallwatch::Kind kind, const void* lock, bool is_shared) noexcept;
// Of the cycle counter; 0 if that is not the clock.
STALLWATCH_API float stallwatch_hook_ns_per_tick() noexcept;
// Adds to the overhead that the report owns up to.
STALLWATCH_API void stallwatch_hook_cost(stallwatch::Nanos spent) noexcept;
// Stops or resumes this process's events, for measuring what they cost.
STALLWATCH_API void stallwatch_hook_pause(bool paused) noexcept;
// For a process that was not started under a recorder: attaches to the arena that its environment names now.
STALLWATCH_API bool stallwatch_hook_attach() noexcept;
// Has the value of that variable masked from now on, if it is a secret. Null stands for every variable.
STALLWATCH_API void stallwatch_hook_share_variable(const char* name) noexcept;
// For a process that is about to leave through _exit.
STALLWATCH_API void stallwatch_hook_flush() noexcept;
}

namespace stallwatch {

inline std::uint32_t lock_id(const void* lock) {
  return static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(lock) >> 4);
}

// As stallwatch_hook_emit, for a training step: there the library's own code is out of the caches.
inline void emit_inline(Kind kind, std::uint32_t subject, std::uint32_t arg) {
  if (stallwatch_recording() != 0 && !detail::write_inline(static_cast<std::uint8_t>(kind), arena::pack(subject, arg)))
    stallwatch_hook_emit(kind, subject, arg);
}

inline void send_note(NoteKind kind, std::string_view text) { stallwatch_hook_note(kind, text.data(), text.size()); }

// One of the structs of events/device.hpp and events/model.hpp.
template <class Record>
void send_record(const Record& record) {
  stallwatch_hook_record(Record::kKind, &record, sizeof record);
}

}  // namespace stallwatch
