// A ring is claimed at a thread's first event, reused after the thread ends, and forgotten in a forked child.
#include "probe/writer.hpp"

#include <pthread.h>
#include <stallwatch/stallwatch.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "events/keep_errno.hpp"

int stallwatch_active = 0;
std::ptrdiff_t stallwatch_cursor_offset = 0;

namespace stallwatch::probe {

constinit thread_local Writer writer;

namespace {

// The rings of this process's finished threads, so that short-lived threads share a few. An entry is an index plus 1.
std::array<std::atomic<std::uint32_t>, 32> idle_rings;
std::array<arena::Record*, arena::kRings> mappings;
pthread_key_t thread_exit_key;

bool take_ring(std::size_t index) {
  writer.ring = &attachment.header->rings[index];
  writer.cursor = {.head = writer.ring->head.load(std::memory_order_relaxed),
                   .words = reinterpret_cast<std::uint64_t*>(mappings[index]),
                   .published = reinterpret_cast<std::uint64_t*>(&writer.ring->head)};
  return true;
}

bool reuse_idle_ring() {
  for (auto& entry : idle_rings) {
    if (const std::uint32_t held = entry.exchange(0); held != 0) return take_ring(held - 1);
  }
  return false;
}

bool claim_new_ring() {
  arena::Header& header = *attachment.header;
  if (!recorder_knows_our_pid()) return false;
  for (std::uint32_t index = 0; index < arena::kRings; ++index) {
    std::int32_t nobody = 0;
    auto& owner = header.rings[index].owner;
    if (owner.load(std::memory_order_relaxed) != 0 || !owner.compare_exchange_strong(nobody, attachment.pid)) continue;
    std::uint32_t used = header.rings_used.load();
    while (used <= index && !header.rings_used.compare_exchange_weak(used, index + 1)) {
    }
    mappings[index] = static_cast<arena::Record*>(map_arena(arena::ring_offset(index), arena::kRingBytes));
    if (mappings[index] != nullptr) return take_ring(index);
    header.rings[index].retired.store(1);
    break;
  }
  return false;
}

bool begin_thread() {
  if (writer.gave_up) return false;
  const KeepErrno keep;
  if (!reuse_idle_ring() && !claim_new_ring()) {
    writer.gave_up = true;
    attachment.header->threads_without_ring.fetch_add(1);
    return false;
  }
  pthread_setspecific(thread_exit_key, &writer);
  return true;
}

void end_thread(void* /*writer*/) {
  if (writer.ring == nullptr) return;
  report_cpu_time(now());
  emit(Kind::thread_end, 0);
  const auto index = static_cast<std::uint32_t>(writer.ring - attachment.header->rings.data());
  writer = {.gave_up = true};
  for (auto& entry : idle_rings) {
    std::uint32_t empty = 0;
    if (entry.compare_exchange_strong(empty, index + 1)) return;
  }
  munmap(mappings[index], arena::kRingBytes);
  attachment.header->rings[index].retired.store(1);
}

// Under Yama only an ancestor may inspect our threads, and the recorder is not one.
void allow_recorder_ptrace() { prctl(PR_SET_PTRACER, attachment.header->recorder_pid, 0, 0, 0); }

void forget_parents_rings() {
  const KeepErrno keep;
  for (auto& entry : idle_rings) entry.store(0, std::memory_order_relaxed);
  writer = {.stage = writer.stage, .has_stage = writer.has_stage};
  attachment.pid = getpid();
  allow_recorder_ptrace();
}

[[gnu::constructor]] void start() {
  const KeepErrno keep;
  stallwatch_cursor_offset = reinterpret_cast<char*>(&writer.cursor) - static_cast<char*>(__builtin_thread_pointer());
  if (!attach()) return;
  if (pthread_key_create(&thread_exit_key, end_thread) != 0 ||
      pthread_atfork(nullptr, nullptr, forget_parents_rings) != 0) {
    attachment.header = nullptr;
    return;
  }
  allow_recorder_ptrace();
  stallwatch_active = 1;
}

// The thread that calls exit runs no thread destructors.
[[gnu::destructor]] void stop() { end_thread(nullptr); }

}  // namespace

bool attach_late() {
  if (attachment.header == nullptr) start();
  if (attachment.header == nullptr) return false;
  __atomic_add_fetch(&attachment.late_recordings, 1, __ATOMIC_RELAXED);
  allow_recorder_ptrace();
  stallwatch_active = 1;
  return true;
}

bool make_room(std::uint64_t records) {
  constexpr std::uint64_t kPreamble = 3;
  const bool is_new = writer.ring == nullptr;
  if (is_new && !begin_thread()) return false;
  const std::uint64_t limit =
      std::min(writer.ring->tail.load(std::memory_order_acquire), writer.cursor.head) + arena::kRingRecords;
  if (writer.cursor.head + kPreamble + records > limit) {
    writer.limit = writer.cursor.limit = 0;
    writer.dropped += writer.dropped != UINT32_MAX ? 1 : 0;
    writer.ring->dropped.store(writer.ring->dropped.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    return false;
  }
  writer.limit = limit;
  writer.cursor.limit = attachment.uses_cycle_counter ? limit : 0;
  if (is_new || writer.dropped != 0) {
    // Repeat the thread's identity, which may have been among the dropped events.
    const std::uint64_t ticks = now();
    const auto tid = static_cast<std::int32_t>(syscall(SYS_gettid));
    writer.ring->writer.store(tid, std::memory_order_relaxed);
    append(ticks, Kind::thread_begin, arena::pack(0, static_cast<std::uint32_t>(tid)));
    if (writer.dropped != 0) append(ticks, Kind::gap, arena::pack(0, writer.dropped));
    if (writer.has_stage) append(ticks, Kind::stage, writer.stage);
    writer.dropped = 0;
  }
  return true;
}

void emit_with_calls(Kind kind, std::uint64_t payload) {
  if (!reserve(1)) return;
  append(now(), kind, payload);
  publish();
}

void report_cpu_time(std::uint64_t ticks) {
  writer.cpu_read_at = ticks;
  if (!reserve(1)) return;
  append(ticks, Kind::cpu, static_cast<std::uint64_t>(read_clock(CLOCK_THREAD_CPUTIME_ID)));
  publish();
}

}  // namespace stallwatch::probe
