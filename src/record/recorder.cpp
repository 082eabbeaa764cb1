#include "record/recorder.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

namespace stallwatch {
namespace {

// Lengthens a period as the job ages. A short job needs frequent samples, while a long one collects enough anyway.
Nanos paced(Nanos age, Nanos shortest, Nanos longest, Nanos age_at_longest) {
  return std::clamp(std::min(age, age_at_longest) / (age_at_longest / longest), shortest, longest);
}

// Together with the sleep before it, this stays under one second, which is the most that a crash may lose.
constexpr Nanos kLongestInterval = 800 * kMillisecond;

Nanos interval_length(Nanos age) { return paced(age, 100 * kMillisecond, kLongestInterval, 8 * kSecond); }
Nanos activity_period(Nanos age) { return paced(age, 20 * kMillisecond, 100 * kMillisecond, 8 * kSecond); }

}  // namespace

Recorder::Recorder(Journal& journal, const ArenaOwner* arena, Nanos origin, Sampling sampling, ProfileTaker* profiles)
    : journal_(journal),
      profiles_(profiles),
      clock_(arena != nullptr && arena->uses_cycle_counter(), origin),
      interval_due_(interval_length(0)) {
  if (arena != nullptr) rings_.emplace(*arena, clock_, tree_, journal_);
  if (sampling.activity) activity_.emplace(proc_, tree_, journal_);
  if (sampling.gpus) gpus_.emplace(proc_, tree_, journal_);
  clock_.follow_unix_time(journal.started_at_unix_ns());
}

void Recorder::watch(int pid, bool was_running) {
  tree_.process(pid, 0);
  // A job that we start has the recorder's own cores, and may have given some up by now.
  resources_.take_initial_cores(was_running ? pid : 0);
  if (!was_running) return;
  if (rings_) rings_->start_in_mid_stream();
  cpu_.exclude_earlier_cpu_time(pid);
  resources_.sample(0);
}

double Recorder::drain() {
  if (rings_) return rings_->drain();
  clock_.advance();
  return 0;
}

// Fast sampling restarts at the first step or model call, since imports can use all of it up. A job with many threads
// costs more to sample, so it ages faster.
Nanos Recorder::age() const {
  return clock_.now() - work_began_ns_.value_or(0) + (static_cast<Nanos>(tree_.count_threads()) * 10 * kMillisecond);
}

void Recorder::close_interval(bool is_last) {
  cpu_.sample(clock_.now(), is_last);
  JobTotals measured = resources_.sample(clock_.now());
  memory_.sample(clock_.now(), resources_.limits(), is_last);
  if (gpus_) gpus_->sample(clock_.now(), is_last);
  clock_.follow_unix_time(unix_time_of(clock_.origin()));
  if (std::ranges::any_of(tree_.processes | std::views::values, &WatchedProcess::gone)) {
    drain();  // Read the last events of the processes that have exited.
    if (rings_ && !is_last) rings_->free_rings_of_gone();
    tree_.remove_gone(clock_.now());
  }
  if (activity_) activity_->forget_threads();
  if (rings_) rings_->account(measured);
  const Nanos own_cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID);
  measured.recorder_cpu_ns = own_cpu - std::exchange(own_cpu_ns_, own_cpu);
  const Nanos now = clock_.now();
  journal_.close_interval(now, measured, is_last);
  interval_due_ = now + interval_length(age());
  if (interval_due_ >= detail_due_) {
    if (activity_) activity_->stacks.snapshot_next_threads(now);
    journal_.flush_detail();
    detail_due_ = now + kLongestInterval;
  }
}

Nanos Recorder::time_to_sleep(double fullest_ring, Nanos elapsed) {
  // Wake before a ring is an eighth full at the highest recent rate, because events come in bursts.
  const double rate = fullest_ring / static_cast<double>(std::max(elapsed, 5 * kMillisecond));
  rings_per_ns_ = std::max(rate, rings_per_ns_ * std::exp2(-static_cast<double>(elapsed) / kSecond));
  const double until_ring_fills = rings_per_ns_ > 0 ? 1 / (8 * rings_per_ns_) : kSecond;
  if (fullest_ring > 0.5) return 0;
  const Nanos until_due = std::min(activity_due_, interval_due_) - clock_.now();
  return std::max<Nanos>(static_cast<Nanos>(std::min(until_ring_fills, static_cast<double>(until_due))), 0);
}

Nanos Recorder::tick() {
  const Nanos previous = clock_.now();
  const double fullest_ring = drain();
  const Nanos now = clock_.now();
  if (!work_began_ns_ && journal_.summarizer.has_seen_work()) {
    work_began_ns_ = now;
    interval_due_ = now;
  }
  const Nanos period = activity_period(age());
  const bool closes_interval = now + (period / 2) >= interval_due_;
  if (now >= activity_due_ || closes_interval) {
    if (activity_) activity_->sample(now);
    memory_.poll_rss();
    // Jitter keeps the samples from locking onto the job's own period.
    activity_due_ = now + std::uniform_int_distribution<Nanos>(period / 2, period * 3 / 2)(jitter_);
  }
  if (closes_interval) close_interval(false);
  if (profiles_ != nullptr) profiles_->tick(now);
  return time_to_sleep(fullest_ring, now - previous);
}

Nanos Recorder::finish() {
  drain();
  close_interval(true);
  if (profiles_ != nullptr) profiles_->finish(clock_.now());
  return clock_.now();
}

}  // namespace stallwatch
