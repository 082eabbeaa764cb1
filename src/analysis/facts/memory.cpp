#include "analysis/facts/memory.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/facts/parts.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

MemoryReport measure_peaks(const Totals& whole) {
  MemoryReport memory{.peak_rss_mib = whole.job.peak_rss_bytes.transform(mib_of_bytes),
                      .limit_mib = whole.job.memory_limit_bytes.transform(mib_of_bytes)};
  for (const MemoryTotals& row : whole.memory) {
    const Figure peak = mib_of_kib(row.most_kib);
    if (row.kind == MemoryKind::pss) memory.peak_pss_mib = memory.peak_pss_mib.value_or(0) + *peak;
    if (row.kind == MemoryKind::allocated)
      memory.torch_peak_allocated_mib = std::max(memory.torch_peak_allocated_mib, peak);
    if (row.kind == MemoryKind::reserved)
      memory.torch_peak_reserved_mib = std::max(memory.torch_peak_reserved_mib, peak);
    if (row.kind == MemoryKind::shm && peak > memory.peak_shm_mib) {
      memory.peak_shm_mib = peak;
      memory.shm_size_mib = mib_of_kib(row.last_kib + row.room_kib.value_or(0));
    }
    if (row.kind == MemoryKind::process) {
      memory.processes.push_back({.name = row.name,
                                  .rank = row.rank != kNoRank ? std::optional(row.rank) : std::nullopt,
                                  .pid = row.pid,
                                  .processes = row.processes,
                                  .peak_mib = *peak});
    }
  }
  memory.peak_rss_mib = std::max(memory.peak_rss_mib, memory.peak_pss_mib);  // which is read more often
  // A process is `main` until it begins to train.
  for (ProcessReport& process : memory.processes) {
    const auto earlier = std::ranges::find_if(memory.processes, [&](const ProcessReport& each) {
      return &each != &process && each.pid == process.pid && each.processes == 1 && each.name == "main";
    });
    if (earlier == memory.processes.end()) continue;
    process.peak_mib = std::max(process.peak_mib, earlier->peak_mib);
    earlier->processes = 0;
  }
  std::erase_if(memory.processes, [](const ProcessReport& process) { return process.processes == 0; });
  std::ranges::stable_sort(memory.processes, std::greater{}, &ProcessReport::peak_mib);
  for (const RegionTotals& row : whole.regions) {
    const auto vram = [&](std::int64_t bytes) {
      return row.scope != VramScope::none ? Figure(mib_of_bytes(bytes)) : std::nullopt;
    };
    memory.regions.push_back({.name = row.name,
                              .count = row.count,
                              .ram_delta_mib = mib_of_bytes(row.ram_delta_bytes),
                              .ram_peak_mib = mib_of_bytes(row.ram_peak_bytes),
                              .vram_delta_mib = vram(row.vram_delta_bytes),
                              .vram_peak_mib = vram(row.vram_peak_bytes),
                              .vram_scope = row.scope});
  }
  std::ranges::stable_sort(memory.regions, std::greater{}, [](const RegionReport& region) {
    return region.ram_delta_mib + region.vram_delta_mib.value_or(0);
  });
  return memory;
}

}  // namespace

Intervals after_startup(const Run& run, Intervals steady) {
  if (steady.empty()) return steady;
  const std::span<const Totals> rest(steady.data(), std::to_address(run.intervals.end()));
  const auto importing = std::ranges::find_last_if(
      rest, [](const Totals& interval) { return 2 * time_in_imports(interval) > interval.covered_ns; });
  const Intervals imported = importing.empty() ? rest : std::span(importing).subspan(1);
  // The first step allocates the activations, the gradients and the optimizer's state, however long it takes.
  const auto is_in_first_step = [](const Totals& interval) {
    return std::ranges::any_of(interval.ranks, [](const RankTotals& rank) {
      return rank.phase_ns[index_of(Phase::forward)] + rank.phase_ns[index_of(Phase::backward)] > 0;
    });
  };
  const auto has_a_step = [](const Totals& interval) { return interval.job.steps > 0; };
  const bool has_begun_training = std::ranges::any_of(run.intervals, is_in_first_step);
  return has_begun_training && std::ranges::none_of(run.intervals, has_a_step) ? Intervals() : imported;
}

MemoryReport measure_memory(const Run& run, const Measurements& measured, const Totals& whole, Intervals steady) {
  MemoryReport memory = measure_peaks(whole);
  if (!run.is_excerpt) memory.exhaustion = find_exhaustion(run, measured, memory);
  add_growth(memory, after_startup(run, steady), measured.throughput ? measured.throughput->per_s : std::nullopt,
             memory.exhaustion && !run.live);
  return memory;
}

}  // namespace stallwatch
