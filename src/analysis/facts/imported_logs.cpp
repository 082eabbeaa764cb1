#include "analysis/facts/imported_logs.hpp"

#include "analysis/facts/progress.hpp"
#include "analysis/units.hpp"

namespace stallwatch {

void add_logged_steps(Measurements& measured, const Run& run, const Totals& whole) {
  auto& training = measured.training = measure_plain_steps(run, measured.run, whole);
  // That the import has ended does not say that the job has.
  if (training && !run.live && training->total_steps > training->steps) training->eta_s.reset();
  measured.throughput.reset();
  if (training && !whole.ranks.empty()) {
    const RankTotals& rank = whole.ranks.front();
    measured.throughput = {.unit = step_unit(measured.run), .count = rank.steps};
    if (rank.warm_steps > 0) measured.throughput->per_s = ratio(rank.warm_steps, warm_s(rank));
  }
  for (GpuReport& gpu : measured.gpus) {
    if (gpu.uuid.value_or("").starts_with(kNamelessGpu)) gpu.uuid.reset();
    gpu.span_ms.reset();  // Its samples count alike, however far apart they are.
  }
}

}  // namespace stallwatch
