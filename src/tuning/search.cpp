#include "tuning/search.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "analysis/prediction/prediction.hpp"
#include "base/error.hpp"
#include "tuning/block_timer.hpp"

namespace stallwatch::tuning {
namespace {

using Outcome = Trial::Outcome;

constexpr std::int64_t kMostLaunches = 6;
constexpr double kObservedS = 2;
constexpr double kTrialBlockS = 0.25;
constexpr double kConfirmingBlockS = 0.5;
constexpr std::size_t kFewestConfirming = 6;
constexpr std::size_t kMostConfirming = 14;
constexpr double kShortestCompileS = 15;
constexpr double kLeastFreeMemory = 0.1;
// After a gain of this size the bottleneck has moved, so a setting that gained nothing before may gain now.
constexpr double kWorthRetrying = 1.5;
constexpr double kHarmless = 0.85;

bool is_compiling(Setting setting, const std::string& value) { return compiles({{setting, value}}); }

// cuDNN keeps the algorithm that it chose for each shape, whichever way it chose.
bool needs_a_launch(Setting setting) { return setting == Setting::cudnn_benchmark; }

bool needs_a_launch(const Config& config) {
  return std::ranges::any_of(config | std::views::keys, [](Setting each) { return needs_a_launch(each); });
}

Config with(Config config, const Offer& offer) {
  config[offer.setting] = offer.to;
  config.insert(offer.along.begin(), offer.along.end());
  if (offer.setting == Setting::cuda_graphs) config.erase(Setting::compile);  // It compiles too.
  return config;
}

double mean_of_first(const std::vector<double>& values, std::size_t count) {
  return std::accumulate(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(count), 0.0) /
         static_cast<double>(count);
}

class Search {
 public:
  Search(TrialJob& job, const SearchPlan& plan) : job_(job), plan_(plan), timer_(job) {}

  Tuning run() {
    timer_.allow_launches(kMostLaunches - 2);
    try {
      timer_.launch({});
      while (!search_this_loop()) timer_.forget();
      confirm_all();
    } catch (const LaunchEnded& end) {
      tuning_.was_interrupted = end.why == LaunchEnded::Why::interrupted;
    }
    if (tuning_.result.baseline_per_s == 0) {
      throw Error(tuning_.was_interrupted ? "interrupted before the job's steps could be timed"
                                          : "the budget ran out before the job's steps could be timed. Raise --budget");
    }
    list_untried();
    tuning_.launches = timer_.launches();
    tuning_.paused_share = timer_.paused_share();
    tuning_.took_s = job_.elapsed_s();
    return tuning_;
  }

 private:
  [[nodiscard]] double left_s() const { return plan_.budget_s - job_.elapsed_s(); }
  [[nodiscard]] const Config& kept() const { return tuning_.result.config; }

  [[nodiscard]] double launch_s(const Config& config) {
    return timer_.launch_s() + (timer_.known(config).one_off_s / 2) + kObservedS;
  }

  // Returns the time to hold back for confirming the winners.
  double reserve_s() {
    const double pair_s = std::max(kConfirmingBlockS, timer_.known({}).step_s) * 4;
    if (kept().empty() && !tuning_.with_precision) return std::min(kFewestConfirming * pair_s / 2, plan_.budget_s / 5);
    return std::min((launch_s(kept()) + (kFewestConfirming * pair_s)) * (tuning_.with_precision ? 2 : 1),
                    plan_.budget_s / 3);
  }

  // Returns false if the job went on to its training loop, which is then the one to tune.
  bool search_this_loop() {
    tuning_ = {};
    gain_when_tried_.clear();
    try {
      first_losses_ = timer_.observe(kObservedS);
      tuning_.unit = timer_.unit();
      tuning_.result.baseline_per_s = 1 / timer_.known({}).unit_s;
      timer_.ask([&] { diagnosis_ = job_.diagnose(); });
      tuning_.framework = diagnosis_.framework;
      timer_.expect_steps(diagnosis_.total_steps);
      baseline_step_s_ = timer_.known({}).step_s;
      timer_.ask([&] { job_.check({}, {}, std::nullopt); });
      while (const auto offer = next_offer()) try_offer(*offer);
    } catch (const Rejection& rejection) {
      unreached_ = rejection.outcome;
    } catch (const LaunchEnded& end) {
      if (end.why == LaunchEnded::Why::other_loop) return false;
      throw;
    }
    tuning_.run_s = run_s();
    return true;
  }

  [[nodiscard]] Figure run_s() const {
    return timer_.total_steps().transform(
        [&](std::int64_t steps) { return static_cast<double>(steps) * baseline_step_s_; });
  }

  [[nodiscard]] const Diagnosis::Prediction* prediction_for(Setting setting) const {
    const auto found = std::ranges::find(diagnosis_.predictions, setting, &Diagnosis::Prediction::setting);
    return found != diagnosis_.predictions.end() ? &*found : nullptr;
  }

  [[nodiscard]] bool is_allowed(Setting setting) const {
    return (plan_.only.empty() || std::ranges::contains(plan_.only, setting)) &&
           !std::ranges::contains(plan_.skipped, setting);
  }

  [[nodiscard]] bool is_new(const Offer& offer) const {
    const auto earlier = gain_when_tried_.find({offer.setting, offer.to});
    return earlier == gain_when_tried_.end() || tuning_.result.speedup.value >= kWorthRetrying * earlier->second;
  }

  std::optional<Offer> next_offer() {
    timer_.ask([&] { offers_ = job_.offers(kept(), timer_.total_steps()); });
    std::erase_if(offers_, [&](const Offer& offer) { return !is_allowed(offer.setting) || !is_new(offer); });
    for (Offer& offer : offers_) std::erase_if(offer.along, [&](const auto& each) { return !is_allowed(each.first); });
    // The predicted gains come first. Precision stays last, since it is measured on top of all the rest.
    std::ranges::stable_sort(offers_, std::greater{}, [&](const Offer& offer) {
      const Diagnosis::Prediction* predicted = prediction_for(offer.setting);
      const bool is_last = offer.setting == Setting::precision || is_compiling(offer.setting, offer.to);
      return predicted != nullptr && !is_last && !kept().contains(offer.setting) ? predicted->speedup.value_or(1) : 0;
    });
    return offers_.empty() || left_s() < reserve_s() ? std::nullopt : std::optional(offers_.front());
  }

  [[nodiscard]] Trial begin_trial(const Offer& offer) const {
    Trial trial{.setting = offer.setting, .from = offer.from, .to = offer.to, .line = offer.line};
    trial.effect =
        traits_of(offer.setting).effect == Effect::random_stream ? Effect::none : traits_of(offer.setting).effect;
    if (const Diagnosis::Prediction* predicted = prediction_for(offer.setting)) {
      if (predicted->to == offer.to) trial.predicted = predicted->speedup;
      if (predicted->line && offer.setting != Setting::gc) trial.line = predicted->line;
    }
    const bool has_own_option =
        traits_of(offer.setting).code[static_cast<std::size_t>(diagnosis_.framework)] != nullptr;
    if (offer.options_line && (has_own_option || diagnosis_.framework == Framework::onnxruntime))
      trial.line = offer.options_line;
    return trial;
  }

  void try_offer(const Offer& offer) {
    Trial trial = begin_trial(offer);
    const Config before = kept();
    const Config after = with(before, offer);
    // Only a setting that gained nothing is tried again, and never one that takes long to try.
    double& tried_at = gain_when_tried_[{offer.setting, offer.to}] = INFINITY;
    if (offer.from) gain_when_tried_.try_emplace({offer.setting, *offer.from}, INFINITY);
    try {
      if (!offer.obstacle.empty()) throw Rejection(Outcome::rejected, offer.obstacle);
      if (is_compiling(offer.setting, offer.to)) check_time_to_compile();
      plan_.trying(trial);
      judge(trial, before, after);
    } catch (const Rejection& rejection) {
      if (const auto blamed = rejection.setting; blamed && blamed != offer.setting && before.contains(*blamed)) {
        // An earlier winner has failed a later check of its own, so this offer is tried again without it.
        gain_when_tried_.erase({offer.setting, offer.to});
        drop([&](const Trial& each) { return each.setting == blamed; }, rejection);
        return;
      }
      trial.outcome = rejection.outcome;
      trial.detail = rejection.detail;
    }
    if (needs_a_launch(offer.setting))
      timer_.start_later_launches_with(trial.outcome == Outcome::kept ? after : before);
    if (trial.outcome == Outcome::no_gain && trial.speedup.value_or(Speedup{}).value > kHarmless &&
        !is_compiling(offer.setting, offer.to) && !needs_a_launch(offer.setting))
      tried_at = tuning_.result.speedup.value;
    std::erase_if(tuning_.trials,
                  [&](const Trial& each) { return each.setting == trial.setting && each.to == trial.to; });
    if (trial.outcome == Outcome::kept) keep(trial, offer, after);
    tuning_.trials.push_back(trial);
    plan_.tried(trial);
  }

  void check_time_to_compile() {
    const bool is_asked_for = !plan_.only.empty();
    if (!is_asked_for && run_s() && *run_s() / tuning_.result.speedup.value < 2 * kShortestCompileS)
      throw Rejection(Outcome::run_too_short);
    if (left_s() - reserve_s() < (is_asked_for ? 1 : 4) * kShortestCompileS) throw Rejection(Outcome::no_time);
  }

  // Where the settings cannot be switched in a running job, each side gets a launch of its own.
  void compare_launches(const Config& before, const Config& after, Pairs& pairs,
                        std::vector<double>* losses = nullptr) {
    std::array<double, kFewestConfirming> times{};
    if (timer_.launches() + 2 > kMostLaunches && losses == nullptr) throw Rejection(Outcome::no_launches);
    for (double& time : times) time = timer_.time(before, kConfirmingBlockS);
    timer_.launch(after);
    const std::vector<double> observed = timer_.observe(kObservedS);
    if (losses != nullptr) *losses = observed;
    pairs.mark_separate_launches();
    for (const double time : times) pairs.add(time, timer_.time(after, kConfirmingBlockS));
  }

  void judge(Trial& trial, const Config& before, const Config& after) {
    Pairs pairs;
    try {
      if (needs_a_launch(trial.setting)) {
        if (left_s() - reserve_s() < 2 * launch_s(before)) throw Rejection(Outcome::no_time);
        compare_launches(before, after, pairs);
      } else {
        timer_.compare(before, after, kTrialBlockS, pairs,
                       [&] { return pairs.is_decided() || (pairs.size() >= 2 && left_s() < reserve_s()); });
      }
    } catch (const Rejection& rejection) {
      if (rejection.outcome != Outcome::no_launches || !pairs.is_a_gain()) throw;
      timer_.allow_launches(kMostLaunches - 1);  // The check of its results still needs the job.
    }
    const BlockTimer::Timings& known = timer_.known(after);
    trial.speedup = pairs.speedup();
    trial.one_off_s = is_compiling(trial.setting, trial.to) ? known.one_off_s : 0;
    if (!std::ranges::contains(known.applied, trial.setting)) throw Rejection(Outcome::no_effect);
    if (!pairs.is_a_gain()) throw Rejection(Outcome::no_gain);
    if (run_s() && *run_s() / tuning_.result.speedup.value * (1 - (1 / trial.speedup->value)) < trial.one_off_s)
      throw Rejection(Outcome::not_repaid);
    trial.free_memory_share = known.free_memory_share.value_or(1);
    if (trial.free_memory_share < std::min(kLeastFreeMemory, timer_.known(before).free_memory_share.value_or(1) - 0.02))
      throw Rejection(Outcome::low_memory);
    Check check;
    timer_.ask([&] { check = job_.check(before, after, trial.setting); });
    if (!check.problem.empty()) throw Rejection(Outcome::rejected, check.problem);
    trial.difference = check.difference;
    if (check.changes_random_stream && trial.setting != Setting::precision) trial.effect = Effect::random_stream;
    trial.outcome = Outcome::kept;
  }

  void keep(Trial& trial, const Offer& offer, const Config& after) {
    Measured gained = tuning_.result;
    const Speedup more = trial.speedup.value_or(Speedup{});
    gained.config = after;
    gained.is_confirmed = false;
    gained.speedup = {.value = gained.speedup.value * more.value,
                      .low = gained.speedup.low * more.low,
                      .high = gained.speedup.high * more.high};
    const bool lowers_precision = trial.setting == Setting::precision;
    if (lowers_precision && tuning_.with_precision && tuning_.with_precision->speedup.value >= gained.speedup.value) {
      trial.outcome = Outcome::replaced;
      return;
    }
    (lowers_precision ? tuning_.with_precision.emplace() : tuning_.result) = gained;
    for (Trial& earlier : tuning_.trials) {
      const bool is_dropped = earlier.setting != Setting::precision && !after.contains(earlier.setting);
      if (!earlier.is_kept() || (earlier.setting != trial.setting && !is_dropped)) continue;
      earlier.outcome = Outcome::replaced;
      if (lowers_precision || !earlier.speedup) continue;
      // The new value's line then tells the whole gain over the job's own.
      if (!is_dropped) trial.from = earlier.from;
      trial.speedup = {.value = more.value * earlier.speedup->value,
                       .low = more.low * earlier.speedup->low,
                       .high = more.high * earlier.speedup->high};
    }
    for (const auto& [setting, value] : offer.along) {
      tuning_.trials.push_back({.setting = setting,
                                .from = kOff,
                                .to = value,
                                .line = trial.line,
                                .outcome = Outcome::kept_along,
                                .partner = trial.setting,
                                .effect = trial.effect});
    }
  }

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
    try {
      if (needs_a_launch(measured.config)) {
        timer_.launch({});
        timer_.observe(0);
        compare_launches({}, measured.config, pairs, &losses);
      } else if (timer_.can_launch() && left_s() > 1.5 * launch_s(measured.config)) {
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
        return pairs.size() >= kMostConfirming || needs_a_launch(measured.config) ||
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

  void drop(const std::function<bool(const Trial&)>& is_dropped, const Rejection& rejection) {
    for (Trial& trial : tuning_.trials) {
      if (!trial.is_kept() || !is_dropped(trial)) continue;
      trial.outcome = rejection.outcome;
      trial.detail = rejection.detail;
      if (trial.setting != Setting::precision) tuning_.result.speedup.value /= trial.speedup.value_or(Speedup{}).value;
      tuning_.result.config.erase(trial.setting);
      if (tuning_.with_precision) tuning_.with_precision->config.erase(trial.setting);
    }
    if (kept().empty()) tuning_.result = {.baseline_per_s = tuning_.result.baseline_per_s};
  }

  void confirm_winners() {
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
        drop(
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

  void confirm_all() {
    timer_.allow_launches(kMostLaunches - (tuning_.with_precision && !kept().empty() ? 1 : 0));
    confirm_winners();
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
      drop([](const Trial& each) { return each.setting == Setting::precision; }, rejection);
      tuning_.with_precision.reset();
    }
  }

  void list_untried() {
    const auto is_listed = [&](Setting setting) {
      return std::ranges::contains(tuning_.trials, setting, &Trial::setting);
    };
    for (const Offer& offer : offers_) {
      if (is_listed(offer.setting)) continue;
      tuning_.trials.push_back(begin_trial(offer));
      tuning_.trials.back().outcome = unreached_;
    }
    for (const Setting setting : plan_.only) {
      if (!is_listed(setting) && is_allowed(setting))
        tuning_.trials.push_back({.setting = setting, .outcome = Outcome::not_applicable});
    }
  }

  TrialJob& job_;
  const SearchPlan& plan_;
  BlockTimer timer_;
  Tuning tuning_;
  Diagnosis diagnosis_;
  std::vector<Offer> offers_;
  std::map<std::pair<Setting, std::string>, double> gain_when_tried_;
  std::vector<double> first_losses_;  // These are of a launch that began with the winners so far.
  std::exception_ptr cut_short_;      // This holds the end of the search while unconfirmed winners are dropped.
  double baseline_step_s_ = 0;
  Outcome unreached_ = Outcome::no_time;
};

}  // namespace

Tuning search(TrialJob& job, const SearchPlan& plan) { return Search(job, plan).run(); }

}  // namespace stallwatch::tuning
