#include "timeline/step_meter.hpp"

#include <bit>
#include <utility>

namespace stallwatch {
namespace {

bool is_expected_pause(Phase phase) {
  return reported_as(phase) == Phase::startup || phase == Phase::evaluation || phase == Phase::checkpoint ||
         phase == Phase::recompile;
}

}  // namespace

void StepMeter::spend(std::size_t phase, Nanos time) {
  row_.phase_ns[phase] += time;
  in_step_[phase] += time;
}

void StepMeter::advance(Nanos time) {
  if (time <= since_) return;
  if (row_.began_ns || steps_ > 0) spend(index_of(row_.phase), time - since_);
  since_ = time;
  if (is_expected_pause(row_.phase)) row_.moved_at_ns = time;
}

void StepMeter::learn(TrainingField fact, std::uint32_t value) {
  switch (fact) {
    case TrainingField::ranks: row_.ranks = value; break;
    case TrainingField::position: row_.position = value; break;
    case TrainingField::total_steps: row_.total_steps = value; break;
    case TrainingField::warm: steps_ = std::max(steps_, kColdSteps); break;
    case TrainingField::late_skip:
      // The step may belong to an earlier interval, so this one can go below 0 to put the sum right.
      --row_.steps;
      ++row_.skipped_steps;
      break;
    case TrainingField::parameters: row_.parameters = std::bit_cast<float>(value); break;
    default: break;
  }
}

void StepMeter::end_step(const Event& event, std::optional<TimeRange> profiled) {
  constexpr Nanos kNoticeable = 50 * kMicrosecond;  // what is left when time is moved to another phase is not
  const PhaseValues spent = std::exchange(in_step_, {});
  const std::int64_t tokens = std::exchange(tokens_, 0);
  const std::optional<std::int64_t> padding = std::exchange(padding_, std::nullopt);
  Nanos duration = 0;
  for (std::size_t phase = 0; phase < kPhases; ++phase) {
    const auto each = static_cast<Phase>(phase);
    if (each != Phase::startup && each != Phase::evaluation && each != Phase::checkpoint) duration += spent[phase];
  }
  ++(event.kind == Kind::step ? row_.steps : row_.skipped_steps);
  row_.samples += event.arg;
  row_.tokens += tokens;
  const Nanos began = std::exchange(row_.stepped_at_ns, event.time);
  row_.moved_at_ns = event.time;
  const std::int64_t before = row_.position++;
  if (++steps_ <= kColdSteps) {
    row_.cold_ns += duration;
    return;
  }
  for (const Phase pause : {Phase::evaluation, Phase::checkpoint, Phase::recompile, Phase::worker_start}) {
    if (spent[index_of(pause)] < kNoticeable) continue;
    if (row_.pauses[index_of(pause)]++ == 0) row_.first_pause_at[index_of(pause)] = before;
    row_.last_pause_at[index_of(pause)] = before;
  }
  if (profiled && event.time > profiled->from) {
    if (began < profiled->to) {
      ++row_.profiled_steps;
      // These are rare and long, and no profile slows them.
      for (const Phase pause : {Phase::evaluation, Phase::checkpoint})
        row_.warm_ns[index_of(pause)] += spent[index_of(pause)];
      return;
    }
    ++row_.steps_after_profile;
    row_.after_profile_ns += duration;
  }
  ++row_.warm_steps;
  row_.warm_samples += event.arg;
  row_.warm_tokens += tokens;
  if (padding) row_.warm_padding = row_.warm_padding.value_or(0) + *padding;
  row_.step_durations.add(std::max<Nanos>(duration, 0));
  for (std::size_t phase = 0; phase < kPhases; ++phase) row_.warm_ns[phase] += spent[phase];
}

void StepMeter::add(const Event& event, std::optional<TimeRange> profiled) {
  advance(event.time);
  switch (event.kind) {
    case Kind::phase:
      if (event.subject >= kPhases) return;
      row_.phase = static_cast<Phase>(event.subject);
      row_.began_ns = row_.began_ns.value_or(since_);
      break;
    case Kind::rephase:
      // Earlier intervals may have counted a part of it, so this one can go below 0 to put the sum right.
      if (const std::size_t from = event.subject & 0xff, to = event.subject >> 8; from < kPhases && to < kPhases) {
        spend(from, -(event.arg * kMicrosecond));
        spend(to, event.arg * kMicrosecond);
      }
      break;
    case Kind::tokens:
      tokens_ += event.arg;
      if (event.subject > 0) padding_ = padding_.value_or(0) + event.subject - 1;
      break;
    case Kind::fact: learn(static_cast<TrainingField>(event.subject), event.arg); break;
    default: end_step(event, profiled); break;
  }
}

std::optional<RankTotals> StepMeter::close(Nanos end) {
  advance(end);
  if (!row_.began_ns && steps_ == 0) return std::nullopt;
  RankTotals next;
  static_cast<RankState&>(next) = row_;
  return std::exchange(row_, std::move(next));
}

}  // namespace stallwatch
