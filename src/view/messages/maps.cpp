// Messages about what slows a map over a dataset, a joblib call or a search.
#include "view/messages/messages.hpp"
#include "view/workloads.hpp"

namespace stallwatch {
namespace {

// Says why a map in one process is not advised the workers that it has room for.
std::string describe_more_workers(const MapWork& work) {
  const MapReport& map = work.map;
  if (map.totals.workers > 1 || !work.time_after_s || *work.time_after_s == map.total_s) return "";
  if (work.time_after_s > map.total_s && map.is_costly_to_send()) {
    return std::format(
        " More workers would be slower, since each task's arguments would take about {} to pickle and "
        "unpickle.",
        format_duration(seconds(map.totals.send_ns)));
  }
  return std::format(" With more workers, which must start first, it would take about {}.",
                     format_duration(*work.time_after_s));
}

std::string describe_progress_of(const MapReport& map) {
  return std::format("It took {} for {}.", format_duration(map.total_s), format_count(map.totals.items, unit_of(map)));
}

}  // namespace

Explanation explain_idle_cores_in_map(const Finding& finding, const MapWork& work) {
  const MapReport& map = work.map;
  const bool waits = map.cores_used < 0.6 * static_cast<double>(map.totals.workers);
  return {
      std::format("{} runs in {} while cores are idle.", map.totals.name, format_count(map.totals.workers, "process")),
      std::format("{} It used {:.1f} of {:.3g} cores{}. With more workers it would take about {}.",
                  describe_progress_of(map), map.cores_used, map.cores, waits ? ", and mostly waited" : "",
                  format_duration(work.time_after_s.value_or(0))),
      std::format("{} {}",
                  finding.fixes.empty() ? "Give it more workers."
                  : map.totals.library == MapLibrary::scikit_learn
                      ? std::format("Set {}.", assignment(finding.fixes.front()))
                      : std::format("Set {}, if the function keeps no state from one {} to the next.",
                                    assignment(finding.fixes.front()), unit_of(map)),
                  describe_missed_cache(map))};
}

Explanation explain_serialization(const Finding& finding, const Report& /*report*/) {
  const MapReport& map = finding.get<MapWork>().map;
  return {std::format("The time of {} goes to pickling what is sent between processes.", map.totals.name),
          std::format("{} Pickling took {} of that, and the workers were in {} for only {} of their time.",
                      describe_progress_of(map), format_percent(map.pickling_share.value_or(0)), map.totals.function,
                      format_percent(map.function_share.value_or(0))),
          "More workers would not help. Send each task only what it needs, or give many items to one task. Large "
          "NumPy arrays are shared without pickling."};
}

std::optional<Explanation> explain_map_work(const Finding& finding, const Report& /*report*/) {
  const auto* work = finding.get_if<MapWork>();
  if (work == nullptr) return std::nullopt;
  const MapReport& map = work->map;
  return {{std::format("{} is the bottleneck: it {} in {}.", map.totals.name,
                       finding.cause == Cause::stage_cpu ? "computes" : "mostly waits",
                       format_count(map.totals.workers, map.totals.uses_threads != 0 ? "thread" : "process")),
           std::format("{} It used {:.1f} of {:.3g} cores.{}", describe_progress_of(map), map.cores_used, map.cores,
                       describe_more_workers(*work)),
           map.totals.uses_threads != 0 && map.cores_used < 1.3 && finding.cause == Cause::stage_cpu
               ? "Its threads take turns with the GIL. Use processes, which are joblib's default."
           : !finding.fixes.empty()
               ? std::format("Try {}. The other cores are used by a library's threads, which may only be spinning.",
                             assignment(finding.fixes.front()))
               : describe_missed_cache(map)}};
}

}  // namespace stallwatch
