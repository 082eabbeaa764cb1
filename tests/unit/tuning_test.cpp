// The search of `tune`, on a simulated job whose true speeds are known.
#include <random>

#include "base/error.hpp"
#include "support.hpp"
#include "tuning/search.hpp"
#include "view/tuning.hpp"

namespace stallwatch::testing {
namespace {

using tuning::Config;
using tuning::LaunchEnded;
using Result = tuning::Trial::Outcome;

class SimulatedJob : public tuning::TrialJob {
 public:
  explicit SimulatedJob(unsigned seed = 1) : random_(seed) {}

  std::map<Setting, double> gains;
  std::map<Setting, LaunchEnded::Why> failures;
  std::map<Setting, std::string> problems;
  std::optional<Setting> fills_memory;
  bool profiles = false;
  double passes = 1;
  double step_s = 0.1;
  double noise = 0.05;
  double compile_s = 40;
  double interrupted_at_s = 1e9;
  std::int64_t total_steps = 1'000'000;
  std::optional<std::int64_t> fails_at_step;
  std::vector<Config> launches;

  void launch(const Config& config, Figure) override {
    launches.push_back(config);
    now_s_ += 5;
    step_ = 1;
  }

  tuning::Block measure(const tuning::BlockRequest& request) override {
    // The machine's speed wanders, and each block is disturbed on top of that.
    drift_ = (0.95 * drift_) + std::normal_distribution(0.0, noise / 3)(random_);
    double each_s = step_s * std::exp(drift_ + std::normal_distribution(0.0, noise)(random_));
    tuning::Block block{.steps_taken = request.warm_steps + request.steps, .free_memory_share = 0.5};
    for (const auto& [setting, value] : request.config) {
      if (failures.contains(setting)) throw LaunchEnded(failures.at(setting), traits_of(setting).name);
      if (setting == fills_memory) block.free_memory_share = 0.03;
      each_s /= gains.at(setting);
      block.applied.push_back(setting);
    }
    block.steps = static_cast<double>(request.steps);
    block.loaded_samples = 8 * block.steps;
    block.samples = passes * block.loaded_samples;
    block.seconds = each_s * block.steps;
    block.took_s = each_s * static_cast<double>(block.steps_taken);
    if (request.config.contains(Setting::compile)) block.took_s += std::exchange(compile_s, 0);
    now_s_ += block.took_s;
    step_ += block.steps_taken;
    if (now_s_ > interrupted_at_s) throw LaunchEnded(LaunchEnded::Why::interrupted);
    if (fails_at_step && step_ >= fails_at_step) throw LaunchEnded(LaunchEnded::Why::crashed, "its own");
    if (step_ > total_steps) throw LaunchEnded(LaunchEnded::Why::finished);
    block.losses.assign(static_cast<std::size_t>(std::min<std::int64_t>(step_, 60)),
                        launches.back().contains(Setting::precision) ? 2.02 : 2.0);
    return block;
  }

  tuning::Diagnosis diagnose() override { return {.total_steps = total_steps, .has_ended_launch = profiles}; }

  std::vector<tuning::Offer> offers(const Config& config, std::optional<std::int64_t>) override {
    std::vector<tuning::Offer> all;
    for (const auto& [setting, gain] : gains) {
      if (!config.contains(setting))
        all.push_back({.setting = setting, .to = setting == Setting::precision ? "bf16" : kOn});
    }
    return all;
  }

  tuning::Check check(const Config&, const Config&, std::optional<Setting> setting) override {
    return {.problem = setting && problems.contains(*setting) ? problems.at(*setting) : ""};
  }

  [[nodiscard]] double elapsed_s() const override { return now_s_; }

 private:
  std::mt19937 random_;
  double now_s_ = 0;
  double drift_ = 0;
  std::int64_t step_ = 0;
};

Result outcome_of(const tuning::Tuning& result, Setting setting) {
  const auto trial = std::ranges::find(result.trials, setting, &tuning::Trial::setting);
  REQUIRE(trial != result.trials.end());
  return trial->outcome;
}

TEST_CASE("tune keeps what gains, and confirms it in a launch that starts with it") {
  SimulatedJob job;
  job.gains = {{Setting::pin_memory, 2}, {Setting::gc, 0.8}, {Setting::trim_padding, 1.5}};
  const tuning::Tuning result = tuning::search(job, {});
  const Config winners{{Setting::pin_memory, kOn}, {Setting::trim_padding, kOn}};
  CHECK(result.result.config == winners);
  CHECK(job.launches == std::vector{Config{}, winners});
  CHECK(result.result.is_confirmed);
  CHECK(result.result.speedup.value == Approx(3).epsilon(0.1));
  CHECK(result.result.baseline_per_s == Approx(80).epsilon(0.15));
  CHECK(outcome_of(result, Setting::gc) == Result::no_gain);
  CHECK(render_text(result, {}).contains("in 2 launches"));
}

TEST_CASE("tune counts a sample once, however often it passes through the model") {
  SimulatedJob job;
  job.passes = 3;
  job.gains = {{Setting::pin_memory, 2}};
  const tuning::Measured result = tuning::search(job, {}).result;
  CHECK(result.baseline_per_s == Approx(80).epsilon(0.15));
  CHECK(result.speedup.value == Approx(2).epsilon(0.1));
}

TEST_CASE("tune times its trials in a new launch after a profile") {
  SimulatedJob job;
  job.profiles = true;
  job.gains = {{Setting::pin_memory, 2}};
  const Config winners{{Setting::pin_memory, kOn}};
  CHECK(tuning::search(job, {}).result.config == winners);
  CHECK(job.launches == std::vector{Config{}, Config{}, winners});
}

TEST_CASE("tune claims a win for at most 1 in 50 jobs with nothing to gain, and its range holds 9 times in 10") {
  constexpr unsigned kJobs = 400;
  unsigned false_wins = 0;
  unsigned held = 0;
  for (unsigned seed = 0; seed < kJobs; ++seed) {
    SimulatedJob idle(seed);
    SimulatedJob gaining(seed);
    idle.noise = gaining.noise = 0.02 * (1 + (seed % 5));
    for (const Setting each :
         {Setting::pin_memory, Setting::gc, Setting::trim_padding, Setting::optimizer, Setting::attention})
      idle.gains[each] = gaining.gains[each] = 1;
    gaining.gains[Setting::gc] = 1.6;
    false_wins += tuning::search(idle, {}).result.config.empty() ? 0 : 1;
    const tuning::Speedup claim = tuning::search(gaining, {}).result.speedup;
    held += claim.low <= 1.6 && claim.high >= 1.6 ? 1 : 0;
  }
  CHECK(false_wins <= kJobs / 50);
  CHECK(held >= kJobs * 9 / 10);
}

TEST_CASE("tune rejects a setting that crashes, hangs, fills the memory or changes the results, and goes on") {
  SimulatedJob job;
  for (const Setting each :
       {Setting::pin_memory, Setting::gc, Setting::trim_padding, Setting::optimizer, Setting::attention})
    job.gains[each] = 2;
  job.failures = {{Setting::pin_memory, LaunchEnded::Why::crashed}, {Setting::gc, LaunchEnded::Why::hung}};
  job.fills_memory = Setting::trim_padding;
  job.problems = {{Setting::optimizer, "it differs"}};
  const tuning::Tuning result = tuning::search(job, {});
  CHECK(outcome_of(result, Setting::pin_memory) == Result::crashed);
  CHECK(outcome_of(result, Setting::gc) == Result::hung);
  CHECK(outcome_of(result, Setting::trim_padding) == Result::low_memory);
  CHECK(outcome_of(result, Setting::optimizer) == Result::rejected);
  CHECK(result.result.config == Config{{Setting::attention, kOn}});
  CHECK(result.launches == 4);
}

TEST_CASE("tune measures precision apart, with its effect on the loss") {
  SimulatedJob job;
  job.gains = {{Setting::gc, 2}, {Setting::precision, 3}};
  const tuning::Tuning result = tuning::search(job, {});
  CHECK(result.result.config == Config{{Setting::gc, kOn}});
  CHECK(result.with_precision.value_or(tuning::Measured{}).speedup.value == Approx(6).epsilon(0.1));
  CHECK(result.loss_difference.value_or(0) == Approx(0.01));
  CHECK(render_tuned_file(result).contains("only with --allow-precision"));
}

TEST_CASE("tune weighs the time to compile against the length of the run") {
  const auto outcome_for = [](std::int64_t steps) {
    SimulatedJob job;
    job.gains = {{Setting::compile, 1.5}};
    job.total_steps = steps;
    return outcome_of(tuning::search(job, {}), Setting::compile);
  };
  CHECK(outcome_for(200) == Result::run_too_short);
  CHECK(outcome_for(800) == Result::not_repaid);
  CHECK(outcome_for(8000) == Result::kept);
}

TEST_CASE("tune launches a short job again, at most 6 times") {
  SimulatedJob job;
  for (const Setting each :
       {Setting::pin_memory, Setting::gc, Setting::trim_padding, Setting::optimizer, Setting::attention})
    job.gains[each] = each == Setting::pin_memory ? 2 : 1;
  job.total_steps = 30;
  const tuning::Tuning result = tuning::search(job, {});
  CHECK(result.launches <= 6);
  CHECK(result.result.config.contains(Setting::pin_memory));
  CHECK(result.result.is_confirmed);
}

TEST_CASE("tune honours --only, --skip and the budget, and an interruption gives the best so far") {
  const auto tune = [](const tuning::SearchPlan& plan, double interrupted_at_s = 1e9) {
    SimulatedJob job;
    job.gains = {{Setting::pin_memory, 2}, {Setting::gc, 2}, {Setting::compile, 2}};
    job.interrupted_at_s = interrupted_at_s;
    return tuning::search(job, plan);
  };
  const tuning::Tuning only = tune({.only = {Setting::gc, Setting::attention}});
  CHECK(only.result.config == Config{{Setting::gc, kOn}});
  CHECK(outcome_of(only, Setting::attention) == Result::not_applicable);
  CHECK(tune({.skipped = {Setting::gc, Setting::compile}}).result.config == Config{{Setting::pin_memory, kOn}});
  const tuning::Tuning brief = tune({.budget_s = 45});
  CHECK(brief.took_s <= 45);
  CHECK(outcome_of(brief, Setting::compile) == Result::no_time);
  const tuning::Tuning cut = tune({}, 25);
  CHECK((cut.was_interrupted && !cut.result.is_confirmed && cut.result.config.size() == 2));
}

TEST_CASE("tune refuses a job that fails untuned, also later on, or makes too few steps") {
  for (const std::int64_t step : {3, 28}) {
    SimulatedJob job;
    job.gains = {{Setting::pin_memory, 1}, {Setting::gc, 1}, {Setting::trim_padding, 1}};
    job.fails_at_step = step;
    CHECK_THROWS_AS(tuning::search(job, {}), Error);
  }
  SimulatedJob job;
  job.total_steps = 4;
  CHECK_THROWS_AS(tuning::search(job, {}), Error);
}

}  // namespace
}  // namespace stallwatch::testing
