// The probe's exported functions, each a thin wrapper over the writer.
#include <stallwatch/stallwatch.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "events/keep_errno.hpp"
#include "probe/hook_api.hpp"
#include "probe/writer.hpp"

namespace {

using namespace stallwatch;
using namespace stallwatch::probe;
using arena::pack;

static_assert(STALLWATCH_WAIT_JOIN == static_cast<int>(WaitReason::join));
static_assert(STALLWATCH_ERROR == static_cast<int>(NoteKind::error));

constinit std::atomic<std::uint32_t> local_channels{0};

inline bool recording() { return __builtin_expect(stallwatch_recording(), 1) != 0; }

inline void record(Kind kind, std::uint32_t subject, std::uint32_t arg = 0) {
  if (recording()) emit(kind, pack(subject, arg));
}

// Records an event that ends a piece of work, together with the CPU time that a replay needs.
inline void record_boundary(Kind kind, std::uint32_t subject, std::uint32_t arg = 0, std::uint32_t count = 1) {
  if (!recording() || !reserve(3)) return;
  const std::uint64_t ticks = now();
  end_piece_of_work(ticks);
  if (count != 1) append(ticks, Kind::count, pack(0, count));
  append(ticks, kind, pack(subject, arg));
  publish();
}

void record_with_data(Kind kind, std::uint32_t subject, const char* bytes, std::size_t size) {
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  if (!recording() || !reserve(((size + kWord - 1) / kWord) + 1)) return;
  const std::uint64_t ticks = now();
  for (std::size_t at = 0; at < size; at += kWord) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes + at, std::min(kWord, size - at));
    append(ticks, Kind::data, word);
  }
  append(ticks, kind, pack(subject, static_cast<std::uint32_t>(size)));
  publish();
}

void set_stage(NameId name, Role role) {
  if (attachment.header == nullptr) return;
  writer.stage = pack(name, static_cast<std::uint32_t>(role));
  writer.has_stage = true;
  emit(Kind::stage, writer.stage);
}

// Each process tells the recorder about a channel the first time that it uses it.
ChannelId announced(stallwatch_channel* channel) {
  if (channel == nullptr) return kNoChannel;
  const std::atomic_ref announced_by(channel->announced_by);
  const auto pid = static_cast<std::uint32_t>(attachment.pid);
  if (announced_by.load(std::memory_order_relaxed) != pid && reserve(2)) [[unlikely]] {
    const std::uint64_t ticks = now();
    append(ticks, Kind::data, pack(channel->name, channel->capacity));
    append(ticks, Kind::channel, pack(channel->id, 0));
    publish();
    announced_by.store(pid, std::memory_order_relaxed);
  }
  return channel->id;
}

}  // namespace

void stallwatch_hook_pause(bool paused) noexcept {
  __atomic_store_n(&stallwatch_active, !paused && attachment.header != nullptr ? 1 : 0, __ATOMIC_RELAXED);
}

bool stallwatch_hook_attach() noexcept { return attach_late(); }

void stallwatch_hook_share_variable(const char* name) noexcept {
  const KeepErrno keep;
  share_secrets(name);
}

stallwatch_name stallwatch_intern(const char* text, size_t size) noexcept {
  return attachment.header != nullptr && text != nullptr ? intern(text, size) : kNoName;
}

void stallwatch_stage(stallwatch_name stage) noexcept { set_stage(stage, Role::replica); }
void stallwatch_hook_background_stage(stallwatch_name stage) noexcept { set_stage(stage, Role::background); }
void stallwatch_assist(stallwatch_name stage) noexcept { set_stage(stage, Role::helper); }

void stallwatch_task_begin(stallwatch_name stage, uint32_t items) noexcept {
  record_boundary(Kind::task_begin, stage, items);
}
void stallwatch_task_end() noexcept { record_boundary(Kind::task_end, 0); }

void stallwatch_span_begin(stallwatch_name name) noexcept { record(Kind::span_begin, name); }
void stallwatch_span_end(stallwatch_name name) noexcept { record(Kind::span_end, name); }
void stallwatch_call_begin(stallwatch_name name) noexcept { record_boundary(Kind::call_begin, name); }
void stallwatch_call_end(stallwatch_name name) noexcept { record_boundary(Kind::call_end, name); }

void stallwatch_metric(stallwatch_name name, double value, int64_t step) noexcept {
  if (!recording() || !reserve(3)) return;
  const std::uint64_t ticks = now();
  append(ticks, Kind::data, std::bit_cast<std::uint64_t>(value));
  append(ticks, Kind::data, static_cast<std::uint64_t>(step));
  append(ticks, Kind::metric, pack(name, 0));
  publish();
}

void stallwatch_step(uint32_t items) noexcept { record_boundary(Kind::step, 0, items); }

void stallwatch_message(stallwatch_level level, const char* text, size_t size) noexcept {
  stallwatch_hook_note(static_cast<NoteKind>(std::min(level, STALLWATCH_ERROR)), text, size);
}

stallwatch_channel stallwatch_channel_make(stallwatch_name name, uint32_t capacity, uint64_t shared_key) noexcept {
  constexpr std::uint32_t kIds = arena::kSharedChannel - 1;
  const ChannelId id = shared_key != 0 ? arena::kSharedChannel | static_cast<ChannelId>(shared_key % kIds)
                                       : 1 + (local_channels.fetch_add(1, std::memory_order_relaxed) % kIds);
  return {.id = id, .name = name, .capacity = capacity, .announced_by = 0};
}

// An unknown depth wraps to 0, which means unknown in an event.
void stallwatch_put(stallwatch_channel* channel, uint32_t count, uint32_t depth) noexcept {
  if (recording()) record_boundary(Kind::put, announced(channel), depth + 1, count);
}
void stallwatch_get(stallwatch_channel* channel, uint32_t count, uint32_t depth) noexcept {
  if (recording()) record_boundary(Kind::get, announced(channel), depth + 1, count);
}

void stallwatch_wait_begin(stallwatch_wait reason, stallwatch_channel* channel) noexcept {
  if (recording()) record_boundary(Kind::wait_begin, announced(channel), reason);
}

// This is recorded even while paused, because a wait left open would swallow the thread's time.
void stallwatch_wait_end() noexcept {
  if (writer.ring != nullptr) emit(Kind::wait_end, 0);
}

void stallwatch_miss(stallwatch_wait reason, stallwatch_channel* channel) noexcept {
  if (recording()) record(Kind::miss, announced(channel), reason);
}

void stallwatch_hold(const void* lock) noexcept { record_boundary(Kind::hold, lock_id(lock)); }
void stallwatch_release(const void* lock) noexcept { record_boundary(Kind::release, lock_id(lock)); }

void stallwatch_hook_lock(Kind kind, const void* lock, bool is_shared) noexcept {
  record_boundary(kind, lock_id(lock), is_shared ? 1 : 0);
}

void stallwatch_hook_emit(Kind kind, std::uint32_t subject, std::uint32_t arg) noexcept { record(kind, subject, arg); }

void stallwatch_hook_note(NoteKind kind, const char* text, std::size_t size) noexcept {
  if (text != nullptr)
    record_with_data(Kind::note, static_cast<std::uint32_t>(kind), text,
                     std::min(size, kind == NoteKind::error ? arena::kErrorBytes : arena::kNoteBytes));
}

void stallwatch_hook_record(Kind kind, const void* record, std::size_t size) noexcept {
  record_with_data(kind, 0, static_cast<const char*>(record), size);
}

void stallwatch_hook_wait_begin(stallwatch_wait reason, std::uint32_t lock) noexcept {
  record_boundary(Kind::wait_begin, lock, reason);
}

float stallwatch_hook_ns_per_tick() noexcept {
  if (attachment.header == nullptr || !attachment.uses_cycle_counter) return 0;
  return attachment.header->ns_per_tick.load(std::memory_order_relaxed);
}

arena::ProfileExchange* stallwatch_hook_profile_exchange() noexcept {
  return recording() ? &attachment.header->profile : nullptr;
}

void stallwatch_hook_cost(Nanos spent) noexcept {
  if (recording()) attachment.header->hook_ns.fetch_add(static_cast<std::uint64_t>(spent), std::memory_order_relaxed);
}

void stallwatch_hook_flush() noexcept {
  if (recording()) report_cpu_time(now());
}
