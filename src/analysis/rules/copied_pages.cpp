// Forked workers copy the pages that they began by sharing, which no RSS shows.
#include <map>

#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

struct Moment {
  std::int64_t held_kib = 0;
  std::int64_t shared_kib = 0;  // counted in more than one RSS
  std::int64_t processes = 0;
  const MemoryTotals* workers = nullptr;  // the latest that were started, of those that hold much
};

std::map<std::int64_t, Moment> by_host(const Totals& interval) {
  std::map<std::int64_t, Moment> hosts;
  for (const MemoryTotals& row : interval.memory) {
    if (row.kind == MemoryKind::process_rss) hosts[row.host].shared_kib += row.last_kib;
    if (row.kind != MemoryKind::process) continue;
    Moment& moment = hosts[row.host];
    moment.held_kib += row.last_kib;
    moment.shared_kib -= row.last_kib;
    moment.processes += row.processes;
  }
  for (const MemoryTotals& row : interval.memory) {
    if (row.kind != MemoryKind::process || 10 * row.last_kib < hosts[row.host].held_kib) continue;
    const MemoryTotals*& workers = hosts[row.host].workers;
    if (workers == nullptr || row.pid > workers->pid) workers = &row;
  }
  return hosts;
}

// From when a set of processes shared most.
struct Copying {
  Moment start;
  std::int64_t copied_kib = 0;
  int rises = 0;

  void follow(const Moment& now) {
    if (now.processes != start.processes || now.shared_kib > start.shared_kib) *this = {.start = now};
    const std::int64_t copied = std::min(start.shared_kib - now.shared_kib, now.held_kib - start.held_kib);
    if (copied < copied_kib + (8 << 10)) return;
    copied_kib = copied;
    ++rises;
  }

  // One collection in a worker copies the objects of every library, at once: two fifths of the heap with transformers.
  [[nodiscard]] bool is_of_data(std::int64_t workers) const {
    const std::int64_t each_kib = copied_kib / std::max<std::int64_t>(workers, 1);
    const bool is_gradual = rises > workers + 1 || rises > 5;
    const bool is_too_much = 5 * each_kib > 3 * start.held_kib || each_kib > (300 << 10);
    return each_kib > (48 << 10) && 4 * copied_kib > start.held_kib && (is_gradual || is_too_much);
  }
};

}  // namespace

std::optional<Finding> find_copied_pages(std::span<const Totals> intervals) {
  std::map<std::int64_t, Copying> hosts;
  std::int64_t most_copied = 0;
  std::pair<Moment, Moment> worst;
  for (const Totals& interval : intervals) {
    for (const auto& [host, now] : by_host(interval)) {
      if (now.processes < 2 || now.workers == nullptr) continue;
      Copying& copying = hosts[host];
      copying.follow(now);
      if (copying.copied_kib <= most_copied || !copying.is_of_data(now.workers->processes)) continue;
      most_copied = copying.copied_kib;
      worst = {copying.start, now};
    }
  }
  if (most_copied == 0) return std::nullopt;
  const auto& [before, after] = worst;
  return Finding{.cause = Cause::memory_growth,
                 .target = after.workers->name,
                 .evidence = CopiedPages{.workers = *after.workers,
                                         .copied_mib = mib_of_kib(most_copied),
                                         .before_mib = mib_of_kib(before.held_kib),
                                         .after_mib = mib_of_kib(after.held_kib),
                                         .still_shared_mib = mib_of_kib(std::max<std::int64_t>(after.shared_kib, 0))}};
}

}  // namespace stallwatch
