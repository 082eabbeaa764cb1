#include "tuning/block_timer.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch::tuning {
namespace {

using Why = LaunchEnded::Why;

constexpr std::int64_t kFewestSteps = 10;
constexpr double kShortestHangS = 30;
constexpr int kMostUnsteadyBlocks = 4;

}  // namespace

void BlockTimer::launch(const Config& config) {
  if (!can_launch()) throw Rejection(Trial::Outcome::no_launches);
  ++launches_;
  starts_with_ = current_ = config;
  is_changed_ = !config.empty();
  is_running_ = true;
  may_be_compiling_ = false;
  steps_in_launch_ = 0;
  const double began_s = job_.elapsed_s();
  try {
    // The first launch may download or prepare data for any length of time.
    job_.launch(config, launches_ == 1 || compiles(config) ? Figure() : (2 * kShortestHangS) + (3 * launch_s_));
  } catch (const LaunchEnded& end) {
    handle(end);
    return;
  }
  steps_in_launch_ = 1;
  if (launches_ == 1) launch_s_ = job_.elapsed_s() - began_s;
}

void BlockTimer::handle(const LaunchEnded& end) {
  is_running_ = end.why == Why::other_loop;
  if (end.why == Why::hung) throw Rejection(may_be_compiling_ ? Trial::Outcome::no_time : Trial::Outcome::hung);
  if (end.why == Why::crashed) {
    // The same error at about the same step, and so under another candidate, is the job's own.
    const bool is_repeated = end.error == last_error_ && starts_with_.empty() && !end.error.contains("memory") &&
                             4 * std::abs(steps_in_launch_ - failed_at_step_) <= steps_in_launch_;
    std::tie(last_error_, failed_at_step_) = std::tie(end.error, steps_in_launch_);
    if (!is_changed_ || is_repeated)
      throw Error("the job fails without any of our settings, so there is nothing to tune: " + end.error);
    throw Rejection(Trial::Outcome::crashed, end.error);
  }
  if (end.why != Why::finished) throw LaunchEnded(end.why);
  if (steps_in_launch_ == 0 && launches_ == 1)
    throw TooFewSteps(
        "the job ended without a step to time. tune needs a PyTorch or ONNX Runtime loop of at least 10 steps, a call "
        "of generate, or a map of over a second that can run in several processes; "
        "`stallwatch run` diagnoses other jobs");
  if (steps_in_launch_ < kFewestSteps && !is_changed_ && launches_ == 1)
    throw TooFewSteps(
        std::format("the job ended after too few steps to measure. Give it at least {}, and 100 or more if you can",
                    kFewestSteps + 5));
  expect_steps(std::max(steps_in_launch_, kFewestSteps));
}

void BlockTimer::ask(const std::function<void()>& call) {
  while (true) {
    while (!is_running_) launch(Config(starts_with_));
    try {
      call();
      return;
    } catch (const LaunchEnded& end) {
      handle(end);
    }
  }
}

void BlockTimer::forget() {
  known_.clear();
  unit_.clear();
  total_steps_.reset();
  current_ = starts_with_;
  steps_in_launch_ = 1;
  timed_s_ = paused_s_ = 0;
}

double BlockTimer::units_in(const Block& block) const {
  const double counted = unit_ == "token" ? block.tokens : unit_ == "sample" ? block.samples / passes_per_sample_ : 0;
  return counted > 0 ? counted : block.steps;
}

Block BlockTimer::measure(const Config& config, std::int64_t warm_steps, std::int64_t steps) {
  constexpr double kTimesSlower = 20;
  Timings& known = known_[config];
  Block block;
  ask([&] {
    const std::int64_t warm = known.warmed_in_launch == launches_ ? warm_steps : std::max<std::int64_t>(warm_steps, 1);
    const double expected_s = std::max(known.step_s, known_[{}].step_s) * static_cast<double>(warm + steps);
    may_be_compiling_ =
        compiles(config) && (known.step_s == 0 || known.warmed_in_launch != launches_ || !known.is_steady);
    is_changed_ = is_changed_ || !config.empty();
    current_ = config;
    // Until a setting has been applied, a long wait is the job's own.
    Figure timeout_s;
    if (is_changed_) timeout_s = kShortestHangS + launch_s_ + (2 * known.one_off_s) + (kTimesSlower * expected_s);
    if (may_be_compiling_) timeout_s = std::max(compiling_ends_s_ - job_.elapsed_s(), kShortestHangS);
    block = job_.measure({.config = config, .warm_steps = warm, .steps = steps, .timeout_s = timeout_s});
    may_be_compiling_ = false;
  });
  steps_in_launch_ += block.steps_taken;
  known.warmed_in_launch = launches_;
  if (!block.declined.empty())
    throw Rejection(Trial::Outcome::rejected, block.declined.begin()->second, block.declined.begin()->first);
  known.applied = block.applied;
  known.is_steady = block.is_steady;
  known.period = std::max<std::int64_t>(block.period, 1);
  if (block.free_memory_share)
    known.free_memory_share = std::min(known.free_memory_share.value_or(1), *block.free_memory_share);
  paused_s_ += block.paused_s;
  timed_s_ += block.took_s - block.paused_s;
  if (block.steps > 0 && block.seconds > 0) {
    known.step_s = block.seconds / block.steps;
    known.unit_s = block.seconds / units_in(block);
  }
  return block;
}

std::vector<double> BlockTimer::observe(double seconds, std::int64_t steps) {
  constexpr std::int64_t kFewestObserved = 4;
  const Config config = starts_with_;
  const Timings& known = known_[config];
  Block block = measure(config, 1, 1);
  const std::int64_t in_launch = launches_;
  std::vector<double> losses = block.losses;
  Block all;
  // The blocks double, so that a short job's end shows how many steps it has.
  for (std::int64_t count = 1; all.seconds < seconds || all.steps < kFewestObserved || steps_in_launch_ < steps;
       count *= 2) {
    const auto wanted = static_cast<std::int64_t>(std::ceil((seconds - all.seconds) / std::max(known.step_s, 1e-6)));
    block = measure(config, 0, std::clamp<std::int64_t>(std::max(wanted, steps - steps_in_launch_), 1, count));
    all.seconds += block.seconds;
    all.steps += block.steps;
    all.samples += block.samples;
    all.loaded_samples += block.loaded_samples;
    all.tokens += block.tokens;
    if (launches_ != in_launch) break;
    losses = block.losses;
  }
  if (unit_.empty()) {
    unit_ = block.lengths_vary && all.tokens > 0 ? "token" : all.samples > 0 ? "sample" : "step";
    passes_per_sample_ = all.loaded_samples > 0 ? std::max(1.0, std::round(all.samples / all.loaded_samples)) : 1;
  }
  if (all.steps > 0) known_[config].unit_s = all.seconds / units_in(all);
  return losses;
}

std::int64_t BlockTimer::steps_for(const Timings& known, double block_s) const {
  constexpr double kLongStepS = 1;
  constexpr std::int64_t kBlocksInALaunch = 24;
  const std::int64_t fewest = known.step_s > kLongStepS ? 1 : 2;
  auto steps = static_cast<std::int64_t>(std::ceil(block_s / std::max(known.step_s, 1e-6)));
  if (total_steps_) steps = std::min(steps, *total_steps_ / kBlocksInALaunch);
  return (std::max(steps, fewest) + known.period - 1) / known.period * known.period;
}

double BlockTimer::time(const Config& config, double block_s) {
  constexpr double kShortStepS = 0.25;
  Timings& known = known_[config];
  if (known.step_s == 0) {
    // The first steps hold the one-off costs, and show how long a step now takes.
    double took_s = 0;
    std::int64_t steps = 0;
    for (int attempt = 0; attempt < kMostUnsteadyBlocks; ++attempt) {
      const Block block = measure(config, 0, 1);
      took_s += block.took_s - block.paused_s;
      steps += block.steps_taken;
      if (block.is_steady) break;
    }
    known.one_off_s = std::max(took_s - (static_cast<double>(steps) * known.step_s), 0.0);
  }
  for (int attempt = 1;; ++attempt) {
    const Block block =
        measure(config, config != current_ && known.step_s < kShortStepS ? 1 : 0, steps_for(known, block_s));
    if (block.steps > 0 && block.seconds > 0 && (block.is_steady || attempt >= kMostUnsteadyBlocks))
      return known.unit_s;
  }
}

std::vector<double> BlockTimer::compare_launches(const Config& before, const Config& after, Pairs& pairs) {
  std::array<double, kFewestConfirming> times{};
  for (double& each : times) each = time(before, kConfirmingBlockS);
  launch(after);
  std::vector<double> losses = observe(kObservedS);
  pairs.mark_separate_launches();
  for (const double each : times) pairs.add(each, time(after, kConfirmingBlockS));
  return losses;
}

void BlockTimer::compare(const Config& before, const Config& after, double block_s, Pairs& pairs,
                         const std::function<bool()>& is_enough) {
  while (!is_enough()) {
    // The order AB BA cancels a steady drift, and saves every other switch.
    const bool begins_after = pairs.size() == 0 ? known_[after].step_s == 0 || current_ == after : current_ == after;
    const double first = time(begins_after ? after : before, block_s);
    const std::int64_t in_launch = launches_;
    const double second = time(begins_after ? before : after, block_s);
    if (launches_ == in_launch) pairs.add(begins_after ? second : first, begins_after ? first : second);
  }
}

}  // namespace stallwatch::tuning
