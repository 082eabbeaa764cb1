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
// Works like stallwatch_intern, but folds numbered names before they crowd out those of stages and metrics.
STALLWATCH_API stallwatch_name stallwatch_hook_intern_range(const char* text, std::size_t size) noexcept;
// Call this through send_record.
STALLWATCH_API void stallwatch_hook_record(stallwatch::Kind kind, const void* record, std::size_t size) noexcept;
// Works like stallwatch_stage, for a daemon thread.
STALLWATCH_API void stallwatch_hook_background_stage(stallwatch_name stage) noexcept;
// Begins a wait on something other than a channel. `lock` pairs it with the wake event that ends it.
STALLWATCH_API void stallwatch_hook_wait_begin(stallwatch_wait reason, std::uint32_t lock) noexcept;
// `kind` must be Kind::hold or Kind::release.
STALLWATCH_API void stallwatch_hook_lock(stallwatch::Kind kind, const void* lock, bool is_shared) noexcept;
// Returns the cycle counter's period, or 0 if that is not the clock in use.
STALLWATCH_API float stallwatch_hook_ns_per_tick() noexcept;
// Returns null if the process is not being recorded.
STALLWATCH_API stallwatch::arena::ProfileExchange* stallwatch_hook_profile_exchange() noexcept;
// Adds to the overhead that the report shows.
STALLWATCH_API void stallwatch_hook_cost(stallwatch::Nanos spent) noexcept;
// Pauses or resumes this process's events, in order to measure their cost.
STALLWATCH_API void stallwatch_hook_pause(bool paused) noexcept;
// Attaches a process that was not started under a recorder to the arena that its environment now names.
STALLWATCH_API bool stallwatch_hook_attach() noexcept;
// Masks that variable's value from now on, if it is a secret. Null means every variable.
STALLWATCH_API void stallwatch_hook_share_variable(const char* name) noexcept;
// Records the thread's CPU time. Call this before leaving through _exit.
STALLWATCH_API void stallwatch_hook_flush() noexcept;
}

namespace stallwatch {

inline std::uint32_t lock_id(const void* lock) {
  return static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(lock) >> 4);
}

// Works like stallwatch_hook_emit, but inline, because during a training step the library's code is not in the cache.
inline void emit_inline(Kind kind, std::uint32_t subject, std::uint32_t arg) {
  if (stallwatch_recording() != 0 && !detail::write_inline(static_cast<std::uint8_t>(kind), arena::pack(subject, arg)))
    stallwatch_hook_emit(kind, subject, arg);
}

inline void send_note(NoteKind kind, std::string_view text) { stallwatch_hook_note(kind, text.data(), text.size()); }

// Sends one of the structs of events/device.hpp, events/model.hpp or events/workloads.hpp.
template <class Record>
void send_record(const Record& record) {
  stallwatch_hook_record(Record::kKind, &record, sizeof record);
}

}  // namespace stallwatch
