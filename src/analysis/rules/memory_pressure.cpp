// Memory is short, so the job swaps or reads its files again.
#include "analysis/facts/memory.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {

Findings find_memory_pressure(const Facts& facts) {
  constexpr double kWorthFixing = 0.1;
  constexpr double kManyFaultsPerS = 100;
  const Totals sum = sum_of(after_startup(facts.run, facts.steady_intervals));
  const double length_s = seconds(sum.covered_ns);
  // The machine's figure may be of other jobs, so this one must be reading pages back in too.
  const bool rereads = mib_of_bytes(sum.job.disk_read_bytes.value_or(0)) > length_s;
  for (const MemoryPressure& pressure : sum.memory_pressure) {
    const double faults = ratio(pressure.major_faults, length_s);
    const bool swaps = pressure.swapped_kib > 0 && faults > 1;
    const double stalled = ratio(pressure.stall_ns.value_or(0), sum.covered_ns);
    const bool is_short =
        pressure.stall_ns ? stalled >= kWorthFixing && (faults > 1 || rereads) : swaps && faults > kManyFaultsPerS;
    if (!is_short || length_s < 1) continue;
    const bool is_from_growth = std::ranges::contains(find_memory_growth(facts), Priority::danger, &Finding::priority);
    return {{.cause = Cause::memory_pressure,
             .priority = is_from_growth ? Priority::minor : Priority::danger,
             .target = "memory",
             .lost_s = std::min(stalled, 1.0) * length_s,
             .evidence = MemoryShortage{.stalled_share = pressure.stall_ns ? Figure(stalled) : std::nullopt,
                                        .faults_per_s = faults,
                                        .swapped_mib = swaps ? Figure(mib_of_kib(pressure.swapped_kib)) : std::nullopt},
             .stretch = Seconds{.from = seconds(sum.begin_ns), .to = seconds(sum.end_ns)}}};
  }
  return {};
}

}  // namespace stallwatch
