// Forked workers that copy the pages which they began by sharing. No RSS shows it.
#include <algorithm>
#include <format>
#include <map>

#include "analysis/memory/memory.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

struct Moment {
  std::int64_t held_kib = 0;
  std::int64_t shared_kib = 0;  // counted in more than one RSS
  std::int64_t processes = 0;
  const PoolTotals* workers = nullptr;  // the latest that were started, of those that hold much
};

std::map<std::int64_t, Moment> by_host(const Totals& interval) {
  std::map<std::int64_t, Moment> hosts;
  for (const PoolTotals& row : interval.pools) {
    if (row.pool == Pool::process_rss) hosts[row.host].shared_kib += row.last_kib;
    if (row.pool != Pool::process) continue;
    Moment& moment = hosts[row.host];
    moment.held_kib += row.last_kib;
    moment.shared_kib -= row.last_kib;
    moment.processes += row.processes;
  }
  for (const PoolTotals& row : interval.pools) {
    if (row.pool != Pool::process || 10 * row.last_kib < hosts[row.host].held_kib) continue;
    const PoolTotals*& workers = hosts[row.host].workers;
    if (workers == nullptr || row.pid > workers->pid) workers = &row;
  }
  return hosts;
}

}  // namespace

std::optional<Finding> find_copied_pages(std::span<const Totals> intervals) {
  // Python's collector and allocator alone make each worker copy some tens of megabytes.
  constexpr std::int64_t kUsualKib = 80 << 10;
  std::map<std::int64_t, Moment> most_shared;
  std::int64_t most_copied = 0;
  std::pair<Moment, Moment> worst;
  for (const Totals& interval : intervals) {
    for (const auto& [host, now] : by_host(interval)) {
      if (now.processes < 2) continue;
      Moment& before = most_shared[host];
      if (now.processes != before.processes || now.shared_kib > before.shared_kib) before = now;
      const std::int64_t copied = std::min(before.shared_kib - now.shared_kib, now.held_kib - before.held_kib);
      if (now.workers == nullptr || copied <= most_copied || copied < kUsualKib * now.workers->processes ||
          4 * copied < before.held_kib)
        continue;
      most_copied = copied;
      worst = {before, now};
    }
  }
  if (most_copied == 0) return std::nullopt;
  const auto& [before, after] = worst;
  return Finding{
      .cause = "memory_growth",
      .target = after.workers->name,
      .summary = std::format("RAM grows because {} copies the pages that it shared with its parent: {} so far.",
                             name_process(*after.workers), format_mebibytes(mib_of_kib(most_copied))),
      .evidence =
          std::format("No RSS shows it, but the job's share of memory rose from {} to {}. Up to {} more can be copied.",
                      format_mebibytes(mib_of_kib(before.held_kib)), format_mebibytes(mib_of_kib(after.held_kib)),
                      format_mebibytes(mib_of_kib(std::max<std::int64_t>(after.shared_kib, 0)))),
      .remedy =
          "Reading a Python object writes to its page. Keep the dataset in one array (numpy, Arrow), not in a list or "
          "dict."};
}

}  // namespace stallwatch
