#include "analysis/guard/hang.hpp"

#include <format>
#include <utility>

#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr Nanos kLongerInAPause = 10;
constexpr Nanos kLongerThanBefore = 2;

bool is_pausing(const RankTotals& rank, std::optional<std::int64_t> total_steps) {
  const Phase phase = reported_as(rank.phase);
  const bool is_past_last_step =
      rank.position >= total_steps.value_or(rank.total_steps > 0 ? rank.total_steps : INT64_MAX);
  return phase == Phase::startup || phase == Phase::evaluation || phase == Phase::checkpoint ||
         rank.phase == Phase::recompile || is_past_last_step;
}

bool job_computes(const Totals& interval) {
  Nanos cpu_ns = 0;
  for (const StageTotals& stage : interval.stages) cpu_ns += stage.cpu_ns + stage.helper_cpu_ns;
  return ratio(cpu_ns, interval.covered_ns) > 0.1;
}

const char* describe_doubt(Doubt doubt) {
  switch (doubt) {
    case Doubt::no_loop: return "it is not deadlocked, and is not inside a loop that was making progress";
    case Doubt::requests: return "it is waiting for requests";
    case Doubt::polling: return "it may be polling for work";
    case Doubt::outside: return "it is waiting for something outside the job";
    case Doubt::process: return "it is waiting for a process that may still be working";
    case Doubt::others_move: return "it may be waiting for threads that are still working";
    case Doubt::other_hosts:
      return "it may be waiting for ranks on other hosts that are making progress or cannot be seen";
    case Doubt::unreadable: return "its threads cannot be inspected (see `stallwatch doctor`)";
  }
  return "";
}

}  // namespace

void HangDetector::reset() {
  current_ = {};
  do_all_ranks_wait_ = false;
}

bool HangDetector::has_allowance(const Observation& now) const {
  return !now.progress.progressed_at() || now.progress.has_finished_a_part() ||
         std::ranges::any_of(now.interval.ranks, [&](const auto& rank) { return is_pausing(rank, total_steps_); });
}

void HangDetector::count(const Observation& now, bool pauses) {
  constexpr double kTransferBytesPerSecond = 100e3;
  constexpr std::size_t kMostPlaces = 100'000;
  const Totals& interval = now.interval;
  const Nanos passed = current_.stall.is_suspended ? 0 : awake_time(interval);
  const bool has_turned = std::exchange(was_pausing_, pauses) != pauses;
  const auto latest = now.progress.progressed_at();
  if (std::exchange(progressed_at_, latest) != latest) {
    // Remember a long pause that ended by itself, such as scoring after each epoch, so that its next occurrence is
    // allowed.
    const Nanos length = current_.still_ns + passed;
    for (const std::uint64_t place : current_.places) {
      if (length >= timeout_ && pauses_.size() < kMostPlaces) pauses_[place] = std::max(pauses_[place], length);
    }
    reset();
    current_.still_ns = current_.idle_ns = std::clamp<Nanos>(interval.end_ns - latest.value_or(0), 0, passed);
  } else if (static_cast<double>(now.moved_bytes) > kTransferBytesPerSecond * seconds(interval.covered_ns)) {
    reset();
  } else {
    current_.still_ns += passed;
    current_.idle_ns = has_turned || (pauses && job_computes(interval)) ? 0 : current_.idle_ns + passed;
  }
}

void HangDetector::inspect(const Observation& now) {
  constexpr Nanos kLongestInspectionPeriod = 5 * kSecond;
  const Nanos time = now.interval.end_ns;
  const auto before = current_.inspected_at;
  if (current_.still_ns < timeout_ / 4 || (before && time - *before < std::min(timeout_ / 8, kLongestInspectionPeriod)))
    return;
  current_.inspected_at = time;
  const std::vector<ThreadView> threads = now.inspect(time - std::min(current_.still_ns, timeout_ / 2));
  current_.known_pause_ns = 0;
  for (const ThreadView& thread : threads) {
    current_.places.insert(thread.keys.begin(), thread.keys.end());
    if (const auto known = thread.loop ? pauses_.find(thread.loop->key) : pauses_.end();
        known != pauses_.end() && !thread.is_moving && thread.kind != ThreadKind::daemon) {
      current_.known_pause_ns = std::max(current_.known_pause_ns, known->second);
    }
  }
  current_.stall = judge_stall(threads);
  // Waking and computing are visible only between two inspections, so the first one does not count.
  if (current_.stall.evidence == Stall::Evidence::none || current_.stall.is_suspended || !before) {
    current_.stuck_since.reset();
    current_.inspections_with_evidence = 0;
    return;
  }
  current_.stuck_since = current_.stuck_since.value_or(*before);
  ++current_.inspections_with_evidence;
}

std::optional<RuleState> HangDetector::read(const Observation& now) {
  using Evidence = Stall::Evidence;
  constexpr double kAlmost = 0.99;
  const bool pauses = has_allowance(now);
  count(now, pauses);
  inspect(now);
  const Stall& stall = current_.stall;
  const bool is_deadlocked =
      stall.evidence == Evidence::deadlock || stall.evidence == Evidence::deadlock_but_for_timers;
  const Nanos allowed =
      std::max(timeout_ * (pauses ? kLongerInAPause : 1), kLongerThanBefore * current_.known_pause_ns);
  // A deadlock gets no extra time, because no thread can ever wake.
  RuleState state{.level = stall.evidence == Evidence::deadlock ? ratio(current_.still_ns, timeout_)
                                                                : ratio(current_.idle_ns, allowed),
                  .fault = "no progress for " + format_duration(seconds(current_.still_ns))};
  do_all_ranks_wait_ = state.level >= 1 && stall.all_ranks_wait;
  if (!progressed_at_ && now.interval.ranks.empty() && (!is_deadlocked || state.level < 0.5)) return std::nullopt;
  if (stall.is_active) return RuleState{};
  if (stall.evidence == Evidence::none) {
    state.doubt = describe_doubt(stall.doubt);
    return state;
  }
  state.fault += is_deadlocked ? ", with every thread waiting for another" : " in " + stall.place;
  // One inspection can mislead, so the evidence must persist for half of the timeout.
  const bool has_held =
      current_.inspections_with_evidence >= 2 && current_.stuck_since <= now.interval.end_ns - (timeout_ / 2);
  if (!has_held) state.level = std::min(state.level, current_.inspections_with_evidence > 0 ? kAlmost : 0.0);
  if (!is_deadlocked && stall.may_await_ranks && !now.do_other_hosts_wait())
    state.doubt = describe_doubt(Doubt::other_hosts);
  return state;
}

}  // namespace stallwatch
