#include "record/ring_drain.hpp"

#include <algorithm>
#include <utility>

namespace stallwatch {
namespace {

// The tail is published in whole steps, so that a writer is never inside a page that is being released.
constexpr std::uint64_t kReleaseStep = 1024;
// A faster ring keeps its 4 MiB, because faulting them in again would cost its writer over 0.1% of its time.
constexpr double kSlowRecordsPerNs = 50e3 / kSecond;

// Measures one clock read, which is nearly the whole cost of an event.
double cost_in_ns(const auto& read_a_clock) {
  constexpr int kReads = 16;
  Nanos best = kSecond;
  for (int round = 0; round < 4; ++round) {
    const Nanos begin = monotonic_now();
    for (int i = 0; i < kReads; ++i) read_a_clock();
    best = std::min(best, monotonic_now() - begin);
  }
  return static_cast<double>(best) / kReads;
}

}  // namespace

RingDrain::RingDrain(const ArenaOwner& arena, TickClock& clock, JobTree& tree, Journal& journal)
    : arena_(arena),
      clock_(clock),
      tree_(tree),
      journal_(journal),
      decoder_(arena.header(), clock, tree, journal),
      event_cost_ns_(cost_in_ns([&] {
        asm volatile("" : : "r"(read_ticks(arena.uses_cycle_counter())));
      })),
      cpu_reading_cost_ns_(cost_in_ns([] { read_clock(CLOCK_THREAD_CPUTIME_ID); })) {}

void RingDrain::start_in_mid_stream() {
  const arena::Header& header = arena_.header();
  rings_.resize(std::min<std::size_t>(header.rings_used.load(), arena::kRings));
  for (std::size_t index = 0; index < rings_.size(); ++index) {
    Ring& ring = rings_[index];
    ring.read = header.rings[index].tail.load();
    ring.released = ring.read / kReleaseStep * kReleaseStep;
    ring.state.tid = header.rings[index].writer.load();
  }
}

double RingDrain::drain() {
  arena::Header& header = arena_.header();
  rings_.resize(std::clamp<std::size_t>(header.rings_used.load(), rings_.size(), arena::kRings));
  for (std::size_t index = 0; index < rings_.size(); ++index) {
    Ring& ring = rings_[index];
    const arena::Ring& shared = header.rings[index];
    if (ring.owner == 0) ring.owner = std::max(shared.owner.load(), 0);
    ring.retired = shared.retired.load() != 0;
    ring.head = shared.head.load(std::memory_order_acquire);
  }
  const Nanos previous = clock_.now();
  const Nanos elapsed = clock_.advance() - previous;
  header.ns_per_tick.store(clock_.ns_per_tick(), std::memory_order_relaxed);
  double fullest = 0;
  for (std::size_t index = 0; index < rings_.size(); ++index) {
    const Ring& ring = rings_[index];
    if (ring.owner == 0) continue;
    if (ring.head != ring.read || !ring.records) fullest = std::max(fullest, drain_ring(index, elapsed));
    if (ring.retired) free_ring(index);
  }
  journal_.settle();
  return fullest;
}

double RingDrain::drain_ring(std::size_t index, Nanos elapsed) {
  Ring& ring = rings_[index];
  WatchedProcess& process = tree_.process(ring.owner, clock_.now());
  if (!ring.records) ring.records = arena_.map_ring(index);
  const std::uint64_t waiting = ring.head - ring.read;
  if (waiting > arena::kRingRecords || !ring.records) {
    journal_.note(clock_.now(), NoteKind::unseen,
                  "some events were lost: their shared memory was overwritten or cannot be mapped");
    ring.read = ring.head;
    ring.released = ring.head / kReleaseStep * kReleaseStep;
  }
  const bool is_slow = static_cast<double>(waiting) < kSlowRecordsPerNs * static_cast<double>(elapsed);
  while (ring.read != ring.head) {
    const std::uint64_t slot = ring.read % arena::kRingRecords;
    const std::uint64_t count = std::min({ring.head - ring.read, arena::kRingRecords - slot, arena::kRingRecords / 8});
    decoder_.decode(process, ring.state, {ring.records.as<const arena::Record>() + slot, count});
    ring.read += count;
    const std::uint64_t released = ring.read / kReleaseStep * kReleaseStep;
    if (is_slow) arena_.release(index, ring.released, released);
    arena_.header().rings[index].tail.store(ring.released = released, std::memory_order_release);
  }
  return std::min(static_cast<double>(waiting) / arena::kRingRecords, 1.0);
}

void RingDrain::free_ring(std::size_t index) {
  arena::Ring& shared = arena_.header().rings[index];
  dropped_ += static_cast<std::uint32_t>(shared.dropped.exchange(0) - rings_[index].dropped);
  rings_[index] = {};
  arena_.release(index, 0, arena::kRingRecords);
  shared.head = shared.tail = 0;
  shared.retired = 0;
  shared.owner = 0;
}

void RingDrain::free_rings_of_gone() {
  for (std::size_t index = 0; index < rings_.size(); ++index) {
    const auto owner = tree_.processes.find(rings_[index].owner);
    if (owner != tree_.processes.end() && owner->second.gone) free_ring(index);
  }
}

void RingDrain::account(JobTotals& totals) {
  const arena::Header& header = arena_.header();
  for (std::size_t index = 0; index < rings_.size(); ++index) {
    const std::uint64_t dropped = header.rings[index].dropped.load(std::memory_order_relaxed);
    dropped_ += static_cast<std::uint32_t>(dropped - std::exchange(rings_[index].dropped, dropped));
  }
  if (header.threads_without_ring.load() != 0) {
    journal_.note(
        clock_.now(), NoteKind::unseen,
        "some threads could not write events: more than 4,096 ran at once, or they were in another pid namespace");
  }
  const std::uint64_t hook_ns = header.hook_ns.load();
  totals.events = std::exchange(decoder_.events, 0);
  totals.dropped_events = std::exchange(dropped_, 0);
  totals.probe_ns =
      static_cast<std::uint32_t>(hook_ns - std::exchange(hook_ns_, hook_ns)) +
      static_cast<Nanos>((static_cast<double>(totals.events) * event_cost_ns_) +
                         (static_cast<double>(std::exchange(decoder_.cpu_readings, 0)) * cpu_reading_cost_ns_));
}

}  // namespace stallwatch
