// The limiting stage is ready to run, but every core is taken.
#include <algorithm>
#include <format>

#include "analysis/causes/causes.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Diagnosis> diagnose_cores(const Limit& limit) {
  constexpr double kMuchOfItsTime = 0.25;
  const TimeSplit& time = limit.stage.time;
  const StageTotals& totals = limit.totals;
  const double gil = limit.gil_waits_are_for_cores() ? time.gil : 0;
  const double wants_core = time.computing + time.core_wait + gil;
  // Its helpers count too: it cannot go on until they have had their turn.
  const Nanos helpers_ns = totals.helper_cpu_ns + totals.helper_run_queue_ns;
  const double helpers_queued = ratio(totals.helper_run_queue_ns, helpers_ns + totals.cpu_ns + totals.run_queue_ns);
  const double queued = std::max(time.core_wait + gil, helpers_queued * wants_core);
  const double waited = ratio(queued, time.busy());
  const bool is_proven = limit.proof.cause == "cores" && !limit.fills_the_cores();
  if (limit.proof.cause == "lock" || waited < (is_proven ? kMuchOfItsTime / 2 : kMuchOfItsTime) ||
      wants_core < time.outside || !limit.steady.job.cores)
    return std::nullopt;

  const std::int64_t cores = *limit.steady.job.cores;
  const bool fills_them = limit.job_fills_the_cores();
  const auto idle_ns = limit.steady.job.idle_core_ns;
  const double others =
      static_cast<double>(cores) - limit.cores_used() - ratio(idle_ns.value_or(0), limit.steady.covered_ns);
  // With cores left idle, its own threads only came in bursts.
  if (!fills_them && (!idle_ns || others < 0.15 * static_cast<double>(cores))) return std::nullopt;
  return Diagnosis{
      .cause = "cores",
      .target = "cores",
      .summary =
          fills_them
              ? std::format("Too few cores hold the job back: {} queues for one.", limit.stage.name)
              : std::format("Other programs hold the job back: they used {:.1f} of its cores, and {} queues for one.",
                            others, limit.stage.name),
      .evidence =
          std::format("{} was ready but had no core for {} of its working time, while the job used {:.1f} of its {}.",
                      limit.stage.name, format_percent(waited), limit.cores_used(),
                      cores == 1 ? "1 core" : std::format("{} cores", cores)),
      .remedy = fills_them ? "Use a machine with more cores, or make the stages that use most of them cheaper. More "
                             "threads or workers will not help."
                           : "Stop the other programs that use these cores, or move the job.",
      .lost_share = queued,
      .blames_other_programs = !fills_them};
}

}  // namespace stallwatch
