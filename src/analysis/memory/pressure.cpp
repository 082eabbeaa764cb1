// Memory that is short.
#include <algorithm>
#include <format>
#include "analysis/memory/memory.hpp"
#include "analysis/steady.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Finding> find_pressure(std::span<const Totals> intervals, const MemoryReport& memory) {
  constexpr double kWorthFixing = 0.1;
  constexpr double kManyFaults = 100;  // a second
  const Totals sum = sum_of(intervals);
  const double length_s = seconds(sum.covered_ns);
  // The machine's figure may be of other jobs, so this one must be reading pages back in too.
  const bool rereads = mib_of_bytes(sum.job.disk_read_bytes.value_or(0)) > length_s;
  for (const MemoryPressure& pressure : sum.memory_pressure) {
    const double faults = ratio(pressure.major_faults, length_s);
    const bool swaps = pressure.swapped_kib > 0 && faults > 1;
    const double stalled = ratio(pressure.stall_ns.value_or(0), sum.covered_ns);
    const bool is_short =
        pressure.stall_ns ? stalled >= kWorthFixing && (faults > 1 || rereads) : swaps && faults > kManyFaults;
    if (!is_short || length_s < 1) continue;
    return Finding{.cause = "memory_pressure",
                   .target = "memory",
                   .lost_s = std::min(stalled, 1.0) * length_s,
                   .summary = swaps ? "Memory is short: the job swaps."
                                    : "Memory is short: the job's files are dropped from it and read again.",
                   .evidence = std::format(
                       "{}It had {} major page faults a second{}{}.",
                       pressure.stall_ns ? "Tasks waited for memory " + format_percent(stalled) + " of the time. " : "",
                       format_rate(faults),
                       swaps ? ", and " + format_mebibytes(mib_of_kib(pressure.swapped_kib)) + " in swap" : "",
                       memory.limit_mib ? ", under a limit of " + format_mebibytes(*memory.limit_mib) : ""),
                   .remedy = "Ask for more memory, or use less: fewer loader workers, or a smaller working set."};
  }
  return std::nullopt;
}

}  // namespace stallwatch
