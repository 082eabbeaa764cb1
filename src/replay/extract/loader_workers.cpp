#include "replay/extract/loader_workers.hpp"

#include <set>

#include "events/phase.hpp"

namespace stallwatch::replay {
namespace {

constexpr Nanos kSendingIndices = 10 * kMillisecond;

void trim_worker(Track& worker, const std::set<Nanos>& epochs, NameId worker_start, TimeRange window) {
  auto& operations = worker.operations;
  const auto is_of_a_batch = [](const Operation& each) { return each.op.part != kNoName || each.op.is_on_channel(); };
  // A worker's end is noticed late, so its last operation looks much longer than it was.
  if (worker.end < window.to) {
    const auto last = std::ranges::find_last_if(operations, is_of_a_batch);
    operations.erase(last.empty() ? operations.begin() : last.begin() + 1, operations.end());
  }
  if (worker.begin <= window.from || epochs.empty()) return;

  const auto first = std::ranges::find_if(operations, is_of_a_batch);
  for (const Operation& dropped : std::span(operations.begin(), first))
    worker.run_queue_s = std::max(worker.run_queue_s - (dropped.length_s() - dropped.op.cpu_s), 0.0);
  operations.erase(operations.begin(), first);
  if (operations.empty()) return;
  const Nanos ready = operations.front().begin;
  // The loop begins to wait just after it has sent the first indices, so a worker may be ready a moment before that.
  const auto later = epochs.upper_bound(ready + kSendingIndices);
  const Nanos asked = later == epochs.begin() ? worker.begin : std::max(*std::prev(later), worker.begin);
  operations.insert(
      operations.begin(),
      {.begin = std::min(asked, ready), .end = ready, .op = {.stage = worker.stage, .part = worker_start}});
}

}  // namespace

void isolate_worker_starts(std::span<Track> tracks, Names& names, TimeRange window) {
  const NameId worker_start = names.intern(name_of(Phase::worker_start));
  std::set<Nanos> epochs;
  for (Track& track : tracks) {
    std::erase_if(track.samples, [&](const auto& entry) { return entry.first.second == worker_start; });
    for (const Operation& operation : track.operations) {
      if (operation.op.kind == OpKind::epoch) epochs.insert(operation.begin);
    }
  }
  for (Track& track : tracks) {
    if (names[track.stage] == kLoader && track.id.tid == track.id.pid && !track.trains)
      trim_worker(track, epochs, worker_start, window);
  }
}

void time_worker_starts(std::span<Track> tracks, Names& names) {
  const NameId worker_start = names.intern(name_of(Phase::worker_start));
  for (Track& track : tracks) {
    for (Operation& operation : track.operations) {
      Op& op = operation.op;
      if (op.kind != OpKind::work || op.part != worker_start) continue;
      op.late_s = op.wait_s = 0;
      op.wait_s = std::max(operation.length_s() - op.alone_s(), 0.0);
    }
  }
}

}  // namespace stallwatch::replay
