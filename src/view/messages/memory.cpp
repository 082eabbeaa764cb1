// Messages about memory that grows, is short or ran out.
#include "view/messages/messages.hpp"
#include "view/resources.hpp"

namespace stallwatch {
namespace {

std::string name_process(const MemoryTotals& row) {
  return std::format("{}{} ({})", row.name, row.rank != kNoRank ? std::format(" of rank {}", row.rank) : "",
                     row.processes > 1 ? std::format("{} processes", row.processes) : std::format("pid {}", row.pid));
}

std::string describe_last_reading(const MemoryExhaustion& exhaustion) {
  if (exhaustion.last_moments.empty()) return "";
  const MemoryMoment& last = exhaustion.last_moments.back();
  return std::format(" At {}{} it held {}{}.", format_duration(last.time_s),
                     last.step ? std::format(", after step {},", *last.step) : "", format_mebibytes(last.used_mib),
                     last.room_mib ? ", with room for " + format_mebibytes(*last.room_mib) + " more" : "");
}

Explanation explain_full_gpu(const MemoryReport& memory, const std::string& last) {
  Explanation text{"The job ran out of memory on the GPU.", std::string(trim(last)),
                   "Use smaller batches with gradient accumulation, or keep fewer tensors on the GPU."};
  const Figure& allocated = memory.torch_peak_allocated_mib;
  const Figure& reserved = memory.torch_peak_reserved_mib;
  if (!allocated || !reserved) return text;
  text.evidence += std::format(" At most torch allocated {} and reserved {}.", format_mebibytes(*allocated),
                               format_mebibytes(*reserved));
  if (*reserved > 1.25 * *allocated)
    text.remedy =
        "Its cache was fragmented. Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or use smaller batches.";
  return text;
}

}  // namespace

Explanation explain_memory_growth(const Finding& finding, const Report& report) {
  if (const auto* pages = finding.get_if<CopiedPages>()) {
    return {
        std::format("RAM grows because {} copies the pages that it shared with its parent: {} so far.",
                    name_process(pages->workers), format_mebibytes(pages->copied_mib)),
        std::format("No RSS shows it, but the job's share of memory rose from {} to {}. Up to {} more can be copied.",
                    format_mebibytes(pages->before_mib), format_mebibytes(pages->after_mib),
                    format_mebibytes(pages->still_shared_mib)),
        "Reading a Python object writes to its page. Keep the dataset in one array (numpy, Arrow), not in a list or "
        "dict."};
  }
  const MemoryGrowth growth = report.memory.growth.value_or(MemoryGrowth{});
  const bool is_shm = growth.last.kind == MemoryKind::shm;
  std::string rate = format_mebibytes(growth.mib_per_s * kHour) + " an hour";
  if (growth.mib_per_step && report.throughput)
    rate = std::format("{} each {} ({})", format_mebibytes(*growth.mib_per_step), report.throughput->unit, rate);
  return {
      std::format("{}{} grows by {}{}{}.", name_memory(growth.last), is_shm ? ", which other jobs may share," : "",
                  rate, growth.process ? " in " + name_process(*growth.process) : "",
                  growth.full_in_s ? ", and will be full in " + format_duration(*growth.full_in_s) : ""),
      std::format(
          "Its minimum rose steadily from {} to {} into the run. It holds {}{}.", format_duration(growth.stretch.from),
          format_duration(growth.stretch.to), format_mebibytes(mib_of_kib(growth.last.last_kib)),
          growth.last.room_kib ? ", with room for " + format_mebibytes(mib_of_kib(*growth.last.room_kib)) + " more"
                               : ""),
      is_shm
          ? "Look for batches or shared arrays that are kept, here or by another job on this machine."
          : "Look for a list or cache that keeps what each step makes. Keep loss.item() or .detach(), not the tensor."};
}

Explanation explain_memory_pressure(const Finding& finding, const Report& report) {
  const auto& [stalled, faults_per_s, swapped_mib] = finding.get<MemoryShortage>();
  const Figure& limit = report.memory.limit_mib;
  return {
      swapped_mib ? "Memory is short: the job swaps."
                  : "Memory is short: the job's files are evicted from the page cache and read again.",
      std::format("{}It had {} major page faults a second{}{}.",
                  stalled ? "Tasks waited for memory " + format_percent(*stalled) + " of the time. " : "",
                  format_rate(faults_per_s), swapped_mib ? ", and " + format_mebibytes(*swapped_mib) + " in swap" : "",
                  limit ? ", under a limit of " + format_mebibytes(*limit) : ""),
      "Ask for more memory, or use less: fewer loader workers, or a smaller working set."};
}

Explanation explain_out_of_memory(const Finding& /*finding*/, const Report& report) {
  using Where = MemoryExhaustion::Where;
  const MemoryReport& memory = report.memory;
  const MemoryExhaustion exhaustion = memory.exhaustion.value_or(MemoryExhaustion{});
  const std::string last = describe_last_reading(exhaustion);
  if (exhaustion.where == Where::vram) return explain_full_gpu(memory, last);
  if (exhaustion.where == Where::shm) {
    return {"The job ran out of shared memory (/dev/shm), through which loader workers pass their batches.",
            std::format("The size of /dev/shm is {}.{}",
                        memory.shm_size_mib.transform(format_mebibytes).value_or("not known"), last),
            "Enlarge it (docker run --shm-size=8g), or use fewer workers or a lower prefetch_factor."};
  }
  const bool was_refused = exhaustion.where == Where::refused;
  return {
      was_refused                    ? "The job ran out of memory: the system refused it more."
      : report.run.state == "killed" ? "The job ran out of memory, and the kernel killed it."
                                     : "The job ran out of memory, and the kernel killed one of its processes.",
      std::format("{}{}{}",
                  was_refused        ? "It asked for too much at once, or has a limit such as ulimit -v."
                  : memory.limit_mib ? "Its limit is " + format_mebibytes(*memory.limit_mib) + '.'
                                     : "Its limit is the machine's memory.",
                  last,
                  memory.processes.size() > 1 ? " The largest process was " + memory.processes.front().name + '.' : ""),
      "Use fewer loader workers or smaller batches, read the data as it is needed, or ask for more memory."};
}

}  // namespace stallwatch
