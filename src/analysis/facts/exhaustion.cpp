// Finds which memory ran out, from the job's last error and the kernel's kills.
#include <algorithm>
#include <ranges>

#include "analysis/facts/memory.hpp"
#include "analysis/facts/steady.hpp"
#include "analysis/units.hpp"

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

}  // namespace

std::optional<MemoryExhaustion> find_exhaustion(const Run& run, const RunSummary& summary, const MemoryReport& memory) {
  using Where = MemoryExhaustion::Where;
  const bool has_died = summary.state == "failed" || summary.state == "killed";
  const Note* error =
      find_error(run, {"CUDA out of memory", "CUDA error: out of memory", "HIP out of memory",
                       "CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation", "_STATUS_ALLOC_FAILED"});
  // ONNX Runtime and JAX say the same of any device.
  const Note* anywhere =
      find_error(run, {"Failed to allocate memory for requested buffer", "RESOURCE_EXHAUSTED: Out of memory"});
  if (error == nullptr && std::ranges::any_of(run.intervals, [](const Totals& each) { return !each.gpus.empty(); }))
    error = anywhere;
  if (has_died && error != nullptr)
    return {{Where::vram,
             last_moments(run, memory.torch_peak_allocated_mib ? MemoryKind::allocated : MemoryKind::vram, 0)}};
  if (has_died && find_error(run, {"out of shared memory", "insufficient shared memory",
                                   "unable to allocate shared memory", "to file </torch_"}) != nullptr) {
    return {{Where::shm, last_moments(run, MemoryKind::shm, 0)}};
  }
  const MemoryPressure* kill = nullptr;
  for (const Totals& interval : run.intervals) {
    const auto row =
        std::ranges::find_if(interval.memory_pressure, [](const MemoryPressure& each) { return each.oom_kills > 0; });
    if (row != interval.memory_pressure.end() && (!has_died || interval.end_ns > run.recorded_ns - kLastMinute))
      kill = &*row;
  }
  // A job that ends well as the kernel kills someone else has lost nothing.
  if (summary.state == "finished") kill = nullptr;
  const bool was_refused =
      has_died && (anywhere != nullptr || find_error(run, {"MemoryError", "can't allocate memory"}) != nullptr);
  if (kill != nullptr) return {{Where::killed, last_moments(run, MemoryKind::ram, kill->host)}};
  if (!was_refused) return std::nullopt;
  // The machine's free memory was not the limit.
  MemoryExhaustion refusal{Where::refused, last_moments(run, MemoryKind::ram, 0)};
  for (MemoryMoment& moment : refusal.last_moments) moment.room_mib.reset();
  return refusal;
}

}  // namespace stallwatch
