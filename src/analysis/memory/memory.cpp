#include "analysis/memory/memory.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/parts.hpp"
#include "analysis/units.hpp"
#include "analysis/verdict.hpp"

namespace stallwatch {
namespace {

MemoryReport measure(const Totals& whole) {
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

// From when the job settled down to work, with its imports behind it, to its end.
std::span<const Totals> after_start_up(const Run& run, std::span<const Totals> steady) {
  if (steady.empty()) return steady;
  const std::span<const Totals> rest(steady.data(), std::to_address(run.intervals.end()));
  const auto importing = std::ranges::find_last_if(
      rest, [](const Totals& interval) { return 2 * time_in_imports(interval) > interval.covered_ns; });
  return importing.empty() ? rest : std::span(importing).subspan(1);
}

// A job that has finished was in no danger, but a longer run of it would be.
bool will_not_fit(const Report& report) {
  const double left_s = report.training ? report.training->eta_s.value_or(12 * kHour) : 12 * kHour;
  const double horizon_s = report.run.state == "finished" ? kHour : 2 * left_s;
  return report.memory.full_in_s && *report.memory.full_in_s < horizon_s;
}

}  // namespace

void add_memory(Report& report, const Run& run, const Totals& whole, std::span<const Totals> steady) {
  MemoryReport& memory = report.memory = measure(whole);
  const auto settled = after_start_up(run, steady);
  const auto copied = find_copied_pages(run.intervals);
  const auto pressure = find_pressure(settled, memory);
  const auto death = find_out_of_memory(run, report.run, memory);
  const auto growth = find_growth(settled, report.throughput, death && report.run.state != "running", memory);

  Verdict& verdict = report.verdict;
  const bool is_worse_off = verdict.cause == "hang" || verdict.cause == "divergence";
  const bool has_lived_on = report.run.state == "running" && !is_worse_off;
  std::optional<Finding> danger = copied ? copied : growth && will_not_fit(report) ? growth : pressure;
  if (is_worse_off) danger.reset();
  if (death && !has_lived_on) danger = death;
  for (const auto& finding : {death, copied ? copied : growth, pressure}) {
    if (finding) report.findings.push_back(*finding);
  }
  std::ranges::stable_sort(report.findings, std::greater{}, &Finding::lost_s);
  if (!danger) return;
  const bool is_among_findings = std::ranges::contains(report.findings, verdict.summary, &Finding::summary);
  const std::string pace =
      verdict.cause == "unknown" || is_among_findings || danger->cause == "out_of_memory" ? "" : verdict.summary;
  const double from_s = settled.empty() ? 0 : seconds(settled.front().begin_ns);
  const bool is_brief = danger->cause == "memory_growth" && !copied && seconds(whole.end_ns) - from_s < 10;
  verdict = verdict_of(*danger, is_brief ? "low" : "high");
  verdict.elsewhere = pace;
  verdict.from_s = from_s;
  verdict.to_s = seconds(whole.end_ns);
}

}  // namespace stallwatch
