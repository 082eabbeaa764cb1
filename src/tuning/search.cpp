#include "tuning/search.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/prediction/prediction.hpp"
#include "base/error.hpp"
#include "tuning/confirmation.hpp"

namespace stallwatch::tuning {
namespace {

using Outcome = Trial::Outcome;

constexpr double kTrialBlockS = 0.25;
constexpr double kShortestCompileS = 15;
constexpr double kLeastFreeMemory = 0.1;
// After a gain of this size the bottleneck has moved, so a setting that gained nothing before may gain now.
constexpr double kWorthRetrying = 1.5;
constexpr double kHarmless = 0.85;

bool is_compiling(Setting setting, const std::string& value) { return compiles({{setting, value}}); }

Config with(Config config, const Offer& offer) {
  config[offer.setting] = offer.to;
  config.insert(offer.along.begin(), offer.along.end());
  if (offer.setting == Setting::cuda_graphs) config.erase(Setting::compile);  // It compiles too.
  if (offer.setting == Setting::num_workers && offer.to == "0") {
    for (const Setting each : {Setting::persistent_workers, Setting::prefetch_factor, Setting::worker_threads})
      config.erase(each);
  }
  return config;
}

class Search {
 public:
  Search(TrialJob& job, const SearchPlan& plan) : job_(job), plan_(plan), timer_(job) {}

  Tuning run() {
    timer_.allow_launches(kMostLaunches - 2);
    try {
      timer_.launch({});
      while (!search_this_loop()) timer_.forget();
      timer_.end_compiling_by(plan_.budget_s);
      confirm_winners(job_, timer_, plan_, tuning_, first_losses_);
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

  double reserve_s() { return time_to_confirm(timer_, plan_, tuning_); }

  // Returns false if the job went on to its training loop, which is then the one to tune.
  bool search_this_loop() {
    tuning_ = {};
    gain_when_tried_.clear();
    try {
      first_losses_ = timer_.observe(kObservedS);
      tuning_.unit = timer_.unit();
      tuning_.result.baseline_per_s = 1 / timer_.known({}).unit_s;
      timer_.ask([&] { diagnosis_ = job_.diagnose(); });
      if (diagnosis_.has_ended_launch) timer_.end_launch();
      if (!diagnosis_.unit.empty()) tuning_.unit = diagnosis_.unit;
      tuning_.framework = diagnosis_.framework;
      tuning_.map = diagnosis_.map;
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
      timer_.end_compiling_by(plan_.budget_s - reserve_s());
      judge(trial, before, after);
    } catch (const Rejection& rejection) {
      if (const auto blamed = rejection.setting; blamed && blamed != offer.setting && before.contains(*blamed)) {
        // An earlier winner has failed a later check of its own, so this offer is tried again without it.
        gain_when_tried_.erase({offer.setting, offer.to});
        drop_winners(tuning_, [&](const Trial& each) { return each.setting == blamed; }, rejection);
        return;
      }
      trial.outcome = rejection.outcome;
      trial.detail = rejection.detail;
    }
    if (needs_a_launch({{offer.setting, offer.to}}))
      timer_.start_later_launches_with(trial.outcome == Outcome::kept ? after : before);
    if (trial.outcome == Outcome::no_gain && trial.speedup.value_or(Speedup{}).value > kHarmless &&
        !is_compiling(offer.setting, offer.to) && !needs_a_launch({{offer.setting, offer.to}}))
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

  void judge(Trial& trial, const Config& before, const Config& after) {
    Pairs pairs;
    try {
      if (needs_a_launch({{trial.setting, trial.to}})) {
        if (left_s() - reserve_s() < 2 * timer_.launch_s(before)) throw Rejection(Outcome::no_time);
        if (timer_.launches() + 2 > kMostLaunches) throw Rejection(Outcome::no_launches);
        timer_.compare_launches(before, after, pairs);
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
      if (earlier.effect == Effect::random_stream) trial.effect = earlier.effect;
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
  std::vector<double> first_losses_;  // These are of the first launch.
  double baseline_step_s_ = 0;
  Outcome unreached_ = Outcome::no_time;
};

}  // namespace

Tuning search(TrialJob& job, const SearchPlan& plan) { return Search(job, plan).run(); }

}  // namespace stallwatch::tuning
