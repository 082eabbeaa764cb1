// Finds which memory ran out, from the job's last error and the kernel's kills.
#include <algorithm>
#include <ranges>

#include "analysis/facts/memory.hpp"
#include "analysis/facts/steady.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

constexpr Nanos kLastMinute = 60 * kSecond;

// Looks in the final errors or, if there are none, in what was raised and caught just before the end.
bool error_mentions(const Measurements& measured, std::initializer_list<std::string_view> words) {
  constexpr double kJustBeforeS = 5;
  const auto mentions = [&](const Message& message) {
    return std::ranges::any_of(words, [&](std::string_view word) { return message.text.contains(word); });
  };
  if (!measured.final_errors.empty()) return std::ranges::any_of(measured.final_errors, mentions);
  return std::ranges::any_of(measured.messages, [&](const Message& message) {
    return message.level == "warning" && message.time_s > measured.run.wall_s - kJustBeforeS && mentions(message);
  });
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

std::optional<MemoryExhaustion> find_exhaustion(const Run& run, const Measurements& measured,
                                                const MemoryReport& memory) {
  using Where = MemoryExhaustion::Where;
  const bool has_died = measured.run.state == "failed" || measured.run.state == "killed";
  const bool names_the_gpu =
      error_mentions(measured, {"CUDA out of memory", "CUDA error: out of memory", "HIP out of memory",
                                "CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation", "_STATUS_ALLOC_FAILED"});
  // ONNX Runtime and JAX say the same of any device.
  const bool names_no_device =
      error_mentions(measured, {"Failed to allocate memory for requested buffer", "RESOURCE_EXHAUSTED: Out of memory"});
  const bool has_a_gpu = std::ranges::any_of(run.intervals, [](const Totals& each) { return !each.gpus.empty(); });
  if (has_died && (names_the_gpu || (names_no_device && has_a_gpu)))
    return {{Where::vram,
             last_moments(run, memory.torch_peak_allocated_mib ? MemoryKind::allocated : MemoryKind::vram, 0)}};
  if (has_died && error_mentions(measured, {"out of shared memory", "insufficient shared memory",
                                            "unable to allocate shared memory", "to file </torch_"})) {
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
  if (measured.run.state == "finished") kill = nullptr;
  const bool was_refused =
      has_died && (names_no_device || error_mentions(measured, {"MemoryError", "can't allocate memory"}));
  if (kill != nullptr) return {{Where::killed, last_moments(run, MemoryKind::ram, kill->host)}};
  if (!was_refused) return std::nullopt;
  // The machine's free memory was not the limit.
  MemoryExhaustion refusal{Where::refused, last_moments(run, MemoryKind::ram, 0)};
  for (MemoryMoment& moment : refusal.last_moments) moment.room_mib.reset();
  return refusal;
}

}  // namespace stallwatch
