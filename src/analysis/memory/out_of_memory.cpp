// Memory that has run out.
#include <algorithm>
#include <format>
#include <ranges>

#include "analysis/memory/memory.hpp"
#include "analysis/steady.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr Nanos kLastMinute = 60 * kSecond;

// The last error, or what was raised just before a bad end, if it holds one of the words.
const Note* find_error(const Run& run, std::initializer_list<std::string_view> words) {
  const bool has_errors = std::ranges::contains(run.notes, NoteKind::error, &Note::kind);
  const auto found = std::ranges::find_last_if(run.notes, [&](const Note& note) {
    const bool is_final = has_errors ? note.kind == NoteKind::error
                                     : note.kind == NoteKind::warning && note.time_ns > run.recorded_ns - (5 * kSecond);
    return is_final && std::ranges::any_of(words, [&](std::string_view word) { return note.text.contains(word); });
  });
  return found.empty() ? nullptr : &found.front();
}

std::vector<MemoryMoment> last_moments(const Run& run, MemoryKind kind, std::int64_t host) {
  constexpr std::size_t kMostListed = 8;
  std::vector<MemoryMoment> moments;
  std::optional<std::int64_t> step;
  for (const Totals& interval : run.intervals) {
    if (!interval.ranks.empty()) step = interval.ranks.front().position;
    const auto row = std::ranges::max_element(interval.memory, {}, [&](const MemoryTotals& each) {
      return std::pair{each.kind == kind && each.host == host, each.last_kib};
    });
    if (row != interval.memory.end() && row->kind == kind && row->host == host)
      moments.push_back(
          {seconds(interval.end_ns), mib_of_kib(row->last_kib), row->room_kib.transform(mib_of_kib), step});
  }
  // Not what was left as it died.
  while (moments.size() > 1 && moments.back().used_mib < 0.9 * moments[moments.size() - 2].used_mib) moments.pop_back();
  moments.erase(moments.begin(), moments.end() - static_cast<std::ptrdiff_t>(std::min(moments.size(), kMostListed)));
  return moments;
}

std::string describe_last(const MemoryReport& memory) {
  if (memory.last_moments.empty()) return "";
  const MemoryMoment& last = memory.last_moments.back();
  return std::format(" At {}{} it held {}{}.", format_duration(last.time_s),
                     last.step ? std::format(", after step {},", *last.step) : "", format_mebibytes(last.used_mib),
                     last.room_mib ? ", with room for " + format_mebibytes(*last.room_mib) + " more" : "");
}

// What a restart would have to do again.
double since_last_checkpoint(const Run& run) {
  const auto saved = std::ranges::find_last_if(run.intervals, [](const Totals& interval) {
    return std::ranges::any_of(interval.ranks,
                               [](const RankTotals& rank) { return rank.phase_ns[index_of(Phase::checkpoint)] > 0; });
  });
  return seconds(run.recorded_ns - (saved.empty() ? 0 : saved.front().end_ns));
}

Finding describe_vram(const Run& run, const Note& error, MemoryReport& memory) {
  memory.last_moments =
      last_moments(run, memory.torch_peak_allocated_mib ? MemoryKind::allocated : MemoryKind::vram, 0);
  Finding finding{.target = "gpu",
                  .summary = "The job ran out of memory on the GPU.",
                  .evidence = std::format("The error came at {}.{}", format_duration(seconds(error.time_ns)),
                                          describe_last(memory)),
                  .remedy = "Use smaller batches with gradient accumulation, bf16, or gradient checkpointing."};
  if (!memory.torch_peak_allocated_mib || !memory.torch_peak_reserved_mib) return finding;
  finding.evidence +=
      std::format(" At most torch allocated {} and reserved {}.", format_mebibytes(*memory.torch_peak_allocated_mib),
                  format_mebibytes(*memory.torch_peak_reserved_mib));
  if (*memory.torch_peak_reserved_mib > 1.25 * *memory.torch_peak_allocated_mib)
    finding.remedy =
        "Much of its cache was in pieces: set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. Or use smaller "
        "batches.";
  return finding;
}

std::optional<Finding> find_what_ran_out(const Run& run, const RunSummary& facts, MemoryReport& memory) {
  const bool has_died = facts.state == "failed" || facts.state == "killed";
  const Note* error =
      find_error(run, {"CUDA out of memory", "CUDA error: out of memory", "HIP out of memory",
                       "CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation", "_STATUS_ALLOC_FAILED"});
  // ONNX Runtime and JAX say the same of any device.
  const Note* anywhere =
      find_error(run, {"Failed to allocate memory for requested buffer", "RESOURCE_EXHAUSTED: Out of memory"});
  if (error == nullptr && std::ranges::any_of(run.intervals, [](const Totals& each) { return !each.gpus.empty(); }))
    error = anywhere;
  if (has_died && error != nullptr) return describe_vram(run, *error, memory);
  if (has_died && find_error(run, {"out of shared memory", "insufficient shared memory",
                                   "unable to allocate shared memory", "to file </torch_"}) != nullptr) {
    memory.last_moments = last_moments(run, MemoryKind::shm, 0);
    return Finding{
        .target = "/dev/shm",
        .summary = "The job ran out of shared memory, through which loader workers pass their batches.",
        .evidence = std::format("/dev/shm takes {}.{}",
                                memory.shm_size_mib.transform(format_mebibytes).value_or("an unknown amount"),
                                describe_last(memory)),
        .remedy = "Give it more (docker run --shm-size=8g), or use fewer workers or a lower prefetch_factor."};
  }
  const MemoryPressure* kill = nullptr;
  for (const Totals& interval : run.intervals) {
    const auto row =
        std::ranges::find_if(interval.memory_pressure, [](const MemoryPressure& each) { return each.oom_kills > 0; });
    if (row != interval.memory_pressure.end() && (!has_died || interval.end_ns > run.recorded_ns - kLastMinute))
      kill = &*row;
  }
  // A job that ends well as the kernel kills someone else has lost nothing.
  if (facts.state == "finished") kill = nullptr;
  const bool was_refused =
      has_died && (anywhere != nullptr || find_error(run, {"MemoryError", "can't allocate memory"}) != nullptr);
  if (kill == nullptr && !was_refused) return std::nullopt;
  memory.last_moments = last_moments(run, MemoryKind::ram, kill != nullptr ? kill->host : 0);
  if (kill == nullptr)
    std::ranges::for_each(memory.last_moments, [](MemoryMoment& moment) { moment.room_mib.reset(); });
  return Finding{
      .target = "memory",
      .summary = kill == nullptr           ? "The job ran out of memory: the system refused it more."
                 : facts.state == "killed" ? "The job ran out of memory, and the kernel killed it."
                                           : "The job ran out of memory, and the kernel killed one of its processes.",
      .evidence =
          std::format("{}{}{}",
                      kill == nullptr    ? "It asked for too much at once, or has a limit such as ulimit -v."
                      : memory.limit_mib ? "Its limit is " + format_mebibytes(*memory.limit_mib) + '.'
                                         : "Its limit is the machine's memory.",
                      describe_last(memory),
                      memory.processes.size() > 1 ? " The largest was " + memory.processes.front().name + '.' : ""),
      .remedy = "Use fewer loader workers or smaller batches, read the data as it is needed, or ask for more memory."};
}

}  // namespace

std::optional<Finding> find_out_of_memory(const Run& run, const RunSummary& facts, MemoryReport& memory) {
  auto finding = run.is_excerpt ? std::nullopt : find_what_ran_out(run, facts, memory);
  if (!finding) return finding;
  finding->cause = "out_of_memory";
  finding->lost_s = since_last_checkpoint(run);
  return finding;
}

}  // namespace stallwatch
