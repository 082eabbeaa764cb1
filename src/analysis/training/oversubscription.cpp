// Libraries' thread pools make far more threads ready to run than there are cores.
#include <algorithm>
#include <cmath>
#include <format>

#include "analysis/hot_lines.hpp"
#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Finding> find_oversubscription(const Loop& loop) {
  constexpr double kCrowded = 1.5;  // threads for each core
  constexpr double kPoolsQueue = 0.25;
  const Totals& steady = loop.steady;
  if (!steady.job.cores || steady.stages.empty()) return std::nullopt;
  const auto cores = static_cast<double>(*steady.job.cores);
  const auto threads = [&](Nanos time) { return ratio(time, steady.covered_ns); };
  double running = 0;
  double queued = 0;
  for (const StageTotals& stage : steady.stages) {
    running += threads(stage.cpu_ns + stage.helper_cpu_ns);
    queued += threads(stage.run_queue_ns + stage.helper_run_queue_ns);
  }
  const StageTotals& stage = *std::ranges::max_element(steady.stages, {}, &StageTotals::helper_run_queue_ns);
  const double pools_queued = threads(stage.helper_run_queue_ns);
  // With few of the cores its own, the job queues behind other programs.
  if (running + queued < kCrowded * cores || pools_queued < kPoolsQueue * cores || running < 0.7 * cores)
    return std::nullopt;

  const bool is_the_models = stage.name == kTrainer;
  const double left_for_the_model = cores - (running - threads(stage.cpu_ns + stage.helper_cpu_ns));
  return Finding{
      .cause = "oversubscription",
      .target = stage.name,
      .lost_s =
          warm_s(loop.first()) * std::min(pools_queued / (running + queued) * 2, 1 - (running / (running + queued))),
      .summary = std::format("Too many threads: the thread pools in {} crowd the cores.", stage.name),
      .evidence = std::format("On average {:.1f} threads were ready to run on {:.0f} cores, and {:.1f} of those "
                              "queueing were pool threads of {}.",
                              running + queued, cores, pools_queued, stage.name),
      .remedy =
          is_the_models
              ? std::format("Leave cores for the rest of the job: torch.set_num_threads({0}), or OMP_NUM_THREADS={0}.",
                            std::max(std::floor(ratio(left_for_the_model, loop.ranks.size())), 1.0))
              : "Use one thread in each worker: cv2.setNumThreads(0), torch.set_num_threads(1), or "
                "OMP_NUM_THREADS=1, MKL_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1.",
      .line = hottest_line(steady, stage.name, [&](const LineTotals& row) { return row.stage == stage.name; })};
}

}  // namespace stallwatch
