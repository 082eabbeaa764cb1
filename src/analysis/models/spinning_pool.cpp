// A model's idle threads spin between its runs, on cores that other threads queue for.
#include <algorithm>
#include <format>

#include "analysis/models/models.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Finding> find_spinning_pool(const Report& report, const ModelFacts& model, const Totals& steady) {
  constexpr double kMuchOfACore = 0.2;
  const auto calls = std::ranges::find(steady.ranges, model.name, &RangeTotals::name);
  if (calls == steady.ranges.end() || !model.pool_threads) return std::nullopt;
  // The least that it can be: as if every thread had worked all through every run.
  const double spun_ns = static_cast<double>(calls->pool_cpu_ns) -
                         (static_cast<double>(*model.pool_threads) * static_cast<double>(calls->total_ns));
  const double spun_cores = ratio(spun_ns, steady.covered_ns);

  const auto victim =
      std::ranges::max_element(report.stages, {}, [](const StageReport& stage) { return stage.time.core_wait; });
  if (spun_cores < kMuchOfACore || victim == report.stages.end() || victim->time.core_wait < 0.1) return std::nullopt;
  const auto cores = static_cast<double>(steady.job.cores.value_or(1));
  return Finding{
      .cause = "oversubscription",
      .target = model.name,
      .lost_s = std::min(spun_cores / cores, victim->time.core_wait) * seconds(steady.covered_ns),
      .summary = std::format("The idle threads of {} spin between its runs, and take cores from {}.", model.name,
                             victim->name),
      .evidence = std::format(
          "They burnt at least {:.1f} of {:.0f} cores outside its runs, while {} queued for one {} of the time.",
          spun_cores, cores, victim->name, format_percent(victim->time.core_wait)),
      .remedy =
          "Turn spinning off: add_session_config_entry(\"session.intra_op.allow_spinning\", \"0\"), or "
          "Model(spin=False)."};
}

}  // namespace stallwatch
