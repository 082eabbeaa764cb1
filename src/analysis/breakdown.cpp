#include "analysis/breakdown.hpp"

#include "analysis/units.hpp"

namespace stallwatch {

std::vector<RunPart> break_down(const Facts& facts) {
  using enum RunPart::Kind;
  const TrainingLoop* loop = facts.steady_loop();
  if ((loop == nullptr && !facts.device) || facts.run.is_excerpt) return {};
  const double wall_s = facts.measured.run.wall_s;
  std::vector<RunPart> parts;
  double left_s = wall_s;
  const auto add = [&](RunPart::Kind kind, double time_s, Idle why = {}) {
    time_s = std::min(time_s, left_s);
    if (time_s <= 0) return;
    parts.push_back({.kind = kind, .idle_for = why, .time_s = time_s, .share = time_s / wall_s});
    left_s -= time_s;
  };
  double steps_s = facts.stretch.length();
  double paused_s = 0;
  if (loop != nullptr) {
    const RankTotals& rank = loop->first();
    for (const Phase pause :
         {Phase::startup, Phase::evaluation, Phase::checkpoint, Phase::compile, Phase::recompile, Phase::gc})
      paused_s += warm_s(rank, pause);
    steps_s = warm_s(rank) - paused_s;
  }
  const double after_s = wall_s - facts.stretch.to;
  const double profiles_s = loop != nullptr ? seconds(facts.whole.job.profiled_ns) : 0;
  add(startup, wall_s - steps_s - paused_s - std::max(after_s, 0.0) - profiles_s);
  add(pauses, paused_s);
  add(profiling, profiles_s);
  double busy_s = steps_s;
  if (facts.device) {
    // The loop's pauses have been counted, whatever the GPU did in them.
    const DeviceShares& shares = facts.device->shares;
    const double paused = loop != nullptr ? shares.idle_for(Idle::pause) : 0;
    busy_s = steps_s * ratio(shares.busy, 1 - paused);
    for (std::size_t why = 0; why < kIdles; ++why) {
      if (loop == nullptr || why != index_of(Idle::pause))
        add(idle_gpu, steps_s * ratio(shares.idle[why], 1 - paused), static_cast<Idle>(why));
    }
    if (!facts.device->timed) add(idle_gpu_unexplained, steps_s - busy_s);
  } else if (!facts.measured.profile) {
    const double input_s = warm_s(loop->first(), Phase::input) + warm_s(loop->first(), Phase::worker_start);
    add(input, input_s);
    busy_s -= input_s;
  }
  double unsplit_s = busy_s;
  if (const auto& profile = facts.measured.profile; profile && profile->is_of_gpu == facts.device.has_value()) {
    constexpr std::array kKinds{compute, memory_bound, launch_bound, communication};
    const auto loading = std::ranges::find(profile->outside, "input", &StepShare::name);
    const double input_share = !profile->is_of_gpu && loading != profile->outside.end() ? loading->share : 0;
    add(input, busy_s * input_share);
    unsplit_s -= busy_s * input_share;
    for (std::size_t bound = 0; bound < kBounds; ++bound) {
      add(kKinds[bound], busy_s * profile->bound_shares[bound]);
      unsplit_s -= busy_s * profile->bound_shares[bound];
    }
  }
  add(other_work, unsplit_s);
  add(shutdown, left_s);
  return parts;
}

}  // namespace stallwatch
