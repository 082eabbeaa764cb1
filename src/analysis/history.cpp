#include "analysis/history.hpp"

#include <algorithm>
#include <format>
#include <ranges>

#include "analysis/units.hpp"

namespace stallwatch {
namespace {

double peak_of(const Curve& curve) { return std::ranges::max(curve.buckets(), {}, &Bucket::max).max; }

const RankTotals* first_training_rank(const Totals& totals) {
  const auto rank =
      std::ranges::find_if(totals.ranks, [](const RankTotals& each) { return each.began_ns.has_value(); });
  return rank != totals.ranks.end() ? &*rank : nullptr;
}

// No phase is recorded until the training loop begins, so all the time before that is start-up.
void add_phases(Tracks& phases, const Totals& part, Nanos begin, Nanos end, Nanos loop_begins) {
  std::array<Nanos, kReportedPhases> times{};
  times[index_of(Phase::startup)] = std::clamp(loop_begins, begin, end) - begin;
  if (const RankTotals* rank = first_training_rank(part)) {
    for (std::size_t phase = 0; phase < kPhases; ++phase)
      times[index_of(reported_as(static_cast<Phase>(phase)))] += std::max<Nanos>(rank->phase_ns[phase], 0);
  }
  const Nanos all = std::ranges::fold_left(times, Nanos{0}, std::plus{});
  for (std::size_t phase = 0; all > 0 && phase < kReportedPhases; ++phase) {
    Curve& curve = phases[kPhaseNames[phase]];
    if (curve.count() == 0) curve.add(begin / kMillisecond, 100 * ratio(times[phase], all));
    curve.add(end / kMillisecond, 100 * ratio(times[phase], all));
  }
}

std::optional<Nanos> find_loop_begin(const Run& run) {
  for (const Totals& interval : run.intervals) {
    if (const RankTotals* rank = first_training_rank(interval)) return rank->began_ns;
  }
  return std::nullopt;
}

void keep_the_busiest(Tracks& cores) {
  constexpr std::size_t kMost = 6;
  std::vector<std::pair<double, std::string>> busiest;
  for (const auto& [name, curve] : cores) {
    const auto means = curve.buckets() | std::views::transform(&Bucket::mean);
    busiest.emplace_back(std::ranges::fold_left(means, 0.0, std::plus{}), name);
  }
  std::ranges::sort(busiest, std::greater{});
  for (const std::string& name : busiest | std::views::drop(kMost) | std::views::values) cores.erase(name);
}

}  // namespace

History trace_history(const Run& run) {
  History history;
  if (run.start.source == Source::log) return history;
  // Shorter parts would show the phases of single steps, and hide the trend.
  constexpr Nanos kParts = 50;
  const auto loop_begins = find_loop_begin(run);
  Nanos part_begin = run.intervals.empty() ? 0 : run.intervals.front().begin_ns;
  Totals part;
  for (const Totals& interval : run.intervals) {
    const std::int64_t ms = interval.end_ns / kMillisecond;
    merge(part, {.covered_ns = interval.covered_ns, .stages = interval.stages, .ranks = interval.ranks});
    if (part.covered_ns * kParts >= run.intervals.back().end_ns - run.intervals.front().begin_ns) {
      if (loop_begins) add_phases(history.phases, part, part_begin, interval.end_ns, *loop_begins);
      for (const StageTotals& stage : part.stages)
        history.cores[stage.name].add(ms, ratio(stage.cpu_ns + stage.helper_cpu_ns, part.covered_ns));
      part = {};
      part_begin = interval.end_ns;
    }
    for (const MemoryTotals& row : interval.memory) {
      if (row.kind == MemoryKind::ram)
        history.memory[row.host == 0 ? "RAM" : std::format("RAM, host {}", row.host + 1)].add(ms,
                                                                                              mib_of_kib(row.most_kib));
    }
    for (const GpuTotals& gpu : interval.gpus) {
      if (gpu.is_surely_ours == 0) continue;
      if (const auto busy = mean_of(gpu.utilization_pct)) history.gpus[std::format("GPU {}", gpu.index)].add(ms, *busy);
      if (gpu.peak_vram_kib) history.memory[std::format("VRAM {}", gpu.index)].add(ms, mib_of_kib(*gpu.peak_vram_kib));
    }
  }
  std::erase_if(history.phases, [](const auto& track) { return peak_of(track.second) == 0; });
  if (run.start.source == Source::trace) history.cores.clear();  // A trace has no CPU times.
  keep_the_busiest(history.cores);
  return history;
}

}  // namespace stallwatch
