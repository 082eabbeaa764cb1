// CPU affinity confines the bottleneck stage to fewer cores than the job has, and its threads queue for those.
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

// The time of the threads on the stage's cores, in the intervals in which it was confined.
struct ConfinedTime {
  Nanos covered_ns = 0;
  Nanos running_ns = 0;
  Nanos queued_ns = 0;
  Nanos elsewhere_ns = 0;  // Other stages ran this long on other cores.
  std::int64_t allowed_cores = 0;
};

ConfinedTime sum_confined_time(Intervals intervals, const std::string& name) {
  ConfinedTime time;
  for (const Totals& interval : intervals) {
    const StageTotals* stage = find_stage(interval, name);
    if (stage == nullptr || !stage->allowed_cores || stage->allowed_cores >= interval.job.initial_cores) continue;
    time.covered_ns += interval.covered_ns;
    time.allowed_cores = std::max(time.allowed_cores, *stage->allowed_cores);
    // If the whole job has no more cores than this stage, they all share them.
    const bool is_shared = interval.job.cores == stage->allowed_cores;
    for (const StageTotals& each : interval.stages) {
      const bool is_there = is_shared || &each == stage;
      (is_there ? time.running_ns : time.elsewhere_ns) += each.cpu_ns + each.helper_cpu_ns;
      time.queued_ns += is_there ? each.run_queue_ns + each.helper_run_queue_ns : 0;
    }
  }
  return time;
}

}  // namespace

Findings find_affinity(const Facts& facts) {
  constexpr double kWorthFixing = 0.2;
  constexpr double kFull = 0.7;
  const JobTotals& job = facts.steady.job;
  if (!facts.limit || !job.initial_cores || !facts.run.other_hosts.empty()) return {};
  const StageReport& stage = facts.limit->stage;
  const ConfinedTime time = sum_confined_time(facts.steady_intervals, stage.name);
  const auto threads = [&](Nanos total_ns) { return ratio(total_ns, time.covered_ns); };
  const double running = threads(time.running_ns);
  // Threads that get little of their cores queue behind other programs.
  if (time.covered_ns == 0 || running < kFull * static_cast<double>(time.allowed_cores)) return {};

  const auto given = static_cast<double>(*job.initial_cores);
  const double usable = job.quota_millicores ? std::min(given, ratio(*job.quota_millicores, 1000)) : given;
  const double could_run = std::min(running + threads(time.queued_ns), usable - threads(time.elsewhere_ns));
  double saved = (1 - ratio(running, std::max(could_run, running))) * ratio(time.covered_ns, facts.steady.covered_ns);
  if (const TrainingLoop* loop = facts.steady_loop();
      loop != nullptr && stage.name == kLoader && job.cores > time.allowed_cores)
    saved = std::min(saved, warm_share(loop->first(), Phase::input));
  if (saved < kWorthFixing) return {};
  Finding finding{.cause = Cause::affinity,
                  .target = stage.name,
                  .lost_s = saved * facts.stretch.length(),
                  .share = saved,
                  .evidence = Confinement{.allowed_cores = time.allowed_cores,
                                          .initial_cores = *job.initial_cores,
                                          .ready_threads = running + threads(time.queued_ns)},
                  .fixes = {estimated_fix(facts, Setting::affinity, kOff, saved)},
                  .explains = {Cause::input},
                  .confidence = time.covered_ns >= kSecond ? Confidence::high : Confidence::low};
  return exposed(facts, std::move(finding));
}

}  // namespace stallwatch
