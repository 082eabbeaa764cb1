#include "tuning/confirmation.hpp"

#include <cmath>
#include <numeric>

#include "analysis/prediction/prediction.hpp"

namespace stallwatch::tuning {
namespace {

constexpr std::size_t kMostConfirming = 14;

// Libraries size their pools by the affinity at their start, so confining a tuned launch again is not the untuned job.
bool needs_its_own_baseline(const Config& config) {
  return needs_a_launch(config) || config.contains(Setting::affinity);
}

double mean_of_first(const std::vector<double>& values, std::size_t count) {
  return std::accumulate(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(count), 0.0) /
         static_cast<double>(count);
}

class Confirmation {
 public:
  Confirmation(TrialJob& job, BlockTimer& timer, const SearchPlan& plan, Tuning& tuning,
               std::vector<double> first_losses)
      : job_(job), timer_(timer), plan_(plan), tuning_(tuning), first_losses_(std::move(first_losses)) {}

  void confirm_all() {
    timer_.allow_launches(kMostLaunches - (tuning_.with_precision && !kept().empty() ? 1 : 0));
    confirm_exact_winners();
    if (cut_short_) std::rethrow_exception(cut_short_);
    if (!tuning_.with_precision) return;
    timer_.allow_launches(kMostLaunches);
    Measured& lowered = *tuning_.with_precision;
    lowered.config.insert(kept().begin(), kept().end());
    try {
      const std::vector<double> losses = confirm(lowered, std::ssize(first_losses_));
      if (lowered.speedup.value < kLeastGain * tuning_.result.speedup.value) throw Rejection(Outcome::not_confirmed);
      const std::size_t steps = std::min(losses.size(), first_losses_.size());
      if (steps == 0) return;
      const double difference = std::abs((mean_of_first(losses, steps) / mean_of_first(first_losses_, steps)) - 1);
      tuning_.loss_steps = static_cast<std::int64_t>(steps);
      if (std::isfinite(difference)) tuning_.loss_difference = difference;
    } catch (const Rejection& rejection) {
      drop_winners(tuning_, [](const Trial& each) { return each.setting == Setting::precision; }, rejection);
      tuning_.with_precision.reset();
    }
  }

 private:
  using Outcome = Trial::Outcome;

  [[nodiscard]] double left_s() const { return plan_.budget_s - job_.elapsed_s(); }
  [[nodiscard]] const Config& kept() const { return tuning_.result.config; }

  // Measures the settings afresh, from the start of a launch if there is time for one. Returns its first losses.
  std::vector<double> confirm(Measured& measured, std::int64_t loss_steps) {
    plan_.confirming(measured.config);
    Pairs pairs;
    std::vector<double> losses;
    const auto conclude = [&] {
      if (pairs.size() < 3) return;
      measured.baseline_per_s = pairs.before_per_s();
      measured.speedup = pairs.claim();
      measured.is_confirmed = true;
    };
    // A fresh launch is not worth the time of the pairs that confirm the gain.
    const double pairs_s = kFewestConfirming * 2 * std::max(kConfirmingBlockS, timer_.known({}).step_s);
    try {
      if (needs_its_own_baseline(measured.config)) {
        if (needs_a_launch(measured.config) || !timer_.began_untuned()) {
          timer_.launch({});
          timer_.observe(0);
        }
        losses = timer_.compare_launches({}, measured.config, pairs);
      } else if (timer_.can_launch() && left_s() > (1.5 * timer_.launch_s(measured.config)) + pairs_s) {
        timer_.launch(measured.config);
        losses = timer_.observe(tuning_.with_precision ? kObservedS : 0, loss_steps);
      }
      const auto is_finite = [](double loss) { return std::isfinite(loss); };
      if (std::ranges::all_of(first_losses_, is_finite) && !std::ranges::all_of(losses, is_finite))
        throw Rejection(Outcome::rejected, "the loss was no longer finite");
      Check check;
      timer_.ask([&] { check = job_.check({}, measured.config, std::nullopt); });
      if (!check.problem.empty()) throw Rejection(Outcome::rejected, check.problem);
      timer_.compare({}, measured.config, kConfirmingBlockS, pairs, [&] {
        if (pairs.size() < kFewestConfirming) return false;
        const Speedup seen = pairs.speedup();
        return pairs.size() >= kMostConfirming || needs_its_own_baseline(measured.config) ||
               seen.high / seen.value < 1.01 + (0.06 * std::min(seen.value - 1, 1.0)) || left_s() < 10;
      });
    } catch (const Rejection& rejection) {
      if (rejection.outcome != Outcome::no_launches) throw;
    } catch (const LaunchEnded&) {
      if (pairs.size() >= 3 && pairs.claim().value < kLeastGain) {
        cut_short_ = std::current_exception();
        throw Rejection(Outcome::not_confirmed);
      }
      if (pairs.size() >= 3 && pairs.claim().low > 1) conclude();
      throw;
    }
    conclude();
    if (measured.is_confirmed && measured.speedup.low <= 1) throw Rejection(Outcome::not_confirmed);
    return losses;
  }

  void confirm_exact_winners() {
    while (!kept().empty()) {
      try {
        first_losses_ = confirm(tuning_.result, 0);
        return;
      } catch (const Rejection& rejection) {
        // A failure is blamed on the latest winner, and the rest are confirmed without it.
        const auto latest = std::ranges::find_last_if(tuning_.trials, [](const Trial& each) {
          return each.outcome == Outcome::kept && each.setting != Setting::precision;
        });
        const bool drops_all = rejection.outcome == Outcome::not_confirmed || !timer_.can_launch() || latest.empty();
        const Setting blamed = rejection.setting.value_or(latest.empty() ? Setting{} : latest.front().setting);
        drop_winners(
            tuning_,
            [&](const Trial& each) {
              const bool is_blamed =
                  each.setting == blamed || (each.outcome == Outcome::kept_along && each.partner == blamed);
              return each.setting != Setting::precision && (drops_all || is_blamed);
            },
            rejection);
        first_losses_.clear();
      }
    }
  }

  TrialJob& job_;
  BlockTimer& timer_;
  const SearchPlan& plan_;
  Tuning& tuning_;
  std::vector<double> first_losses_;  // These are of a launch that began with the winners so far.
  std::exception_ptr cut_short_;      // This holds the end of the search while unconfirmed winners are dropped.
};

}  // namespace

void confirm_winners(TrialJob& job, BlockTimer& timer, const SearchPlan& plan, Tuning& tuning,
                     std::vector<double> first_losses) {
  Confirmation(job, timer, plan, tuning, std::move(first_losses)).confirm_all();
}

double time_to_confirm(BlockTimer& timer, const SearchPlan& plan, const Tuning& tuning) {
  const double pairs_s = kFewestConfirming * 4 * std::max(kConfirmingBlockS, timer.known({}).step_s);
  if (tuning.result.config.empty() && !tuning.with_precision) return std::min(pairs_s / 2, plan.budget_s / 5);
  return std::min((timer.launch_s(tuning.result.config) + pairs_s) * (tuning.with_precision ? 2 : 1),
                  plan.budget_s / 3);
}

void drop_winners(Tuning& tuning, const std::function<bool(const Trial&)>& is_dropped, const Rejection& rejection) {
  for (Trial& trial : tuning.trials) {
    if (!trial.is_kept() || !is_dropped(trial)) continue;
    trial.outcome = rejection.outcome;
    trial.detail = rejection.detail;
    if (trial.setting != Setting::precision) tuning.result.speedup.value /= trial.speedup.value_or(Speedup{}).value;
    tuning.result.config.erase(trial.setting);
    if (tuning.with_precision) tuning.with_precision->config.erase(trial.setting);
  }
  if (tuning.result.config.empty()) tuning.result = {.baseline_per_s = tuning.result.baseline_per_s};
}

}  // namespace stallwatch::tuning
