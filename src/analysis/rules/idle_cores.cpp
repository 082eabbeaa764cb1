// A library computes on the few threads that it was limited to, while cores are idle.
#include <cmath>

#include "analysis/facts/samples.hpp"
#include "analysis/facts/thread_pool.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {

namespace {

Findings find_small_pool(const Facts& facts) {
  // Operators that are too small to share out leave the stage in Python for much of its time.
  constexpr double kLargeOperators = 0.9;
  constexpr double kBusy = 0.7;
  constexpr double kWorthFixing = 0.2;
  // Twice the threads give about 1.75 times the speed, and few models gain from more than this many.
  constexpr double kScaling = 0.8;
  constexpr double kMostThreads = 16;
  const JobTotals& job = facts.steady.job;
  if (!facts.limit || facts.device || facts.measured.server || !job.idle_core_ns) return {};
  const Limit& limit = *facts.limit;
  const StageReport& stage = limit.stage;
  const auto pool = find_thread_pool(facts, stage.name);
  if (!pool || !pool->is_limited || stage.time.computing < kBusy || native_share(limit.totals) < kLargeOperators)
    return {};
  const auto threads = static_cast<double>(pool->threads);
  if (stage.cores_used < kBusy * threads * static_cast<double>(stage.replicas)) return {};

  const double idle =
      std::min(ratio(*job.idle_core_ns, facts.steady.covered_ns), limit.cores().value_or(0) - limit.cores_used());
  const double wanted = std::min(threads + std::floor(ratio(idle + 1 - kBusy, stage.replicas)), kMostThreads);
  const double could_save =
      stage.time.computing * native_share(limit.totals) * (1 - std::pow(threads / wanted, kScaling));
  const double saved =
      facts.loop || limit.runner_up() == nullptr ? could_save : std::min(could_save, limit.room_to_gain());
  if (saved < kWorthFixing) return {};

  // Without a model's calls, nothing shows that the native code is of the kind that uses the pool.
  const bool is_certain = pool->library != Framework::native;
  const std::string count = std::to_string(std::llround(wanted));
  Fix fix =
      is_certain ? estimated_fix(facts, Setting::threads, count, saved) : untested_fix(facts, Setting::threads, count);
  Finding finding{.cause = Cause::idle_cores,
                  .priority = !is_certain  ? Priority::minor
                              : facts.loop ? Priority::waste
                                           : Priority::root_cause,
                  .target = stage.name,
                  .lost_s = saved * facts.stretch.length(),
                  .share = stage.time.computing,
                  .evidence = IdleCores{.threads = pool->threads, .idle_cores = idle, .is_certain = is_certain},
                  .fixes = {for_pool(std::move(fix), *pool)}};
  if (!facts.loop) finding.confidence = facts.steady.covered_ns >= kSecond ? Confidence::high : Confidence::low;
  if (stage.hot_lines && !stage.hot_lines->empty())
    finding.line = {.owner = stage.name, .line = stage.hot_lines->front()};
  return {finding};
}

}  // namespace

Findings find_idle_cores(const Facts& facts) {
  Findings findings = find_idle_cores_in_maps(facts);
  if (!facts.measured.maps_are_the_job || findings.empty())
    std::ranges::move(find_small_pool(facts), std::back_inserter(findings));
  return findings;
}

}  // namespace stallwatch
