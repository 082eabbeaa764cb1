// Times the job's steps under any settings. It sizes and warms the blocks, and launches the job again when it ends.
#pragma once

#include <functional>

#include "tuning/pairs.hpp"
#include "tuning/trial_job.hpp"

namespace stallwatch::tuning {

inline constexpr std::int64_t kMostLaunches = 6;
inline constexpr double kObservedS = 2;
inline constexpr double kConfirmingBlockS = 0.5;
inline constexpr std::size_t kFewestConfirming = 6;

// A candidate cannot be kept, or cannot be measured.
struct Rejection : std::exception {
  explicit Rejection(Trial::Outcome why, std::string text = "", std::optional<Setting> blamed = {})
      : outcome(why), detail(std::move(text)), setting(blamed) {}

  Trial::Outcome outcome;
  std::string detail;
  std::optional<Setting> setting;
};

// Each call may throw Rejection, or LaunchEnded if the whole search is affected, or Error if the job fails untuned.
class BlockTimer {
 public:
  explicit BlockTimer(TrialJob& job) : job_(job) {}

  // Starts a launch with these settings, as `run --apply` would. Any later launch starts with them too.
  void launch(const Config& config);
  // Takes the launch's first steps, for about that long or at least that many, and returns their losses.
  std::vector<double> observe(double seconds, std::int64_t steps = 0);
  // Adds pairs until `is_enough`. Those that it has added stay if it throws.
  void compare(const Config& before, const Config& after, double block_s, Pairs& pairs,
               const std::function<bool()>& is_enough);
  // Times `before` in this launch and `after` in a new one, whose first losses it returns.
  std::vector<double> compare_launches(const Config& before, const Config& after, Pairs& pairs);
  // Returns the seconds for each unit in one steady block.
  double time(const Config& config, double block_s);
  // Calls the job, after launching it again if need be.
  void ask(const std::function<void()>& call);

  // Forgets all speeds, because the job has gone on to another loop.
  void forget();
  // The next call begins with a new launch.
  void end_launch() { is_running_ = false; }
  void start_later_launches_with(const Config& config) { starts_with_ = config; }
  void end_compiling_by(double elapsed_s) { compiling_ends_s_ = elapsed_s; }
  void allow_launches(std::int64_t most) { most_launches_ = most; }
  void expect_steps(std::optional<std::int64_t> total) { total_steps_ = total_steps_ ? total_steps_ : total; }

  [[nodiscard]] std::int64_t launches() const { return launches_; }
  [[nodiscard]] bool began_untuned() const { return starts_with_.empty(); }
  [[nodiscard]] bool can_launch() const { return launches_ < most_launches_; }
  // Returns about how long a launch takes to reach steady steps. Its compiler finds a warm cache.
  double launch_s(const Config& config) { return launch_s_ + (known_[config].one_off_s / 2) + kObservedS; }
  [[nodiscard]] std::optional<std::int64_t> total_steps() const { return total_steps_; }
  [[nodiscard]] const std::string& unit() const { return unit_; }
  [[nodiscard]] double paused_share() const { return paused_s_ / std::max(paused_s_ + timed_s_, 1e-9); }

  // What is known of the job under one set of settings.
  struct Timings {
    double step_s = 0;
    double unit_s = 0;
    double one_off_s = 0;
    std::int64_t period = 1;
    std::int64_t warmed_in_launch = 0;
    bool is_steady = true;
    Figure free_memory_share;
    std::vector<Setting> applied;
  };
  const Timings& known(const Config& config) { return known_[config]; }

 private:
  Block measure(const Config& config, std::int64_t warm_steps, std::int64_t steps);
  void handle(const LaunchEnded& end);
  [[nodiscard]] std::int64_t steps_for(const Timings& known, double block_s) const;
  [[nodiscard]] double units_in(const Block& block) const;

  TrialJob& job_;
  std::map<Config, Timings> known_;
  Config starts_with_;
  Config current_;
  std::string unit_;
  // A GAN passes each sample through its model several times. This is set once, so it cannot affect a speedup.
  double passes_per_sample_ = 1;
  bool is_running_ = false;
  bool is_changed_ = false;  // Some setting has been applied in this launch.
  std::int64_t launches_ = 0;
  std::int64_t most_launches_ = 1;
  std::int64_t steps_in_launch_ = 0;
  std::optional<std::int64_t> total_steps_;
  std::string last_error_;
  std::int64_t failed_at_step_ = 0;
  double launch_s_ = 0;
  double compiling_ends_s_ = 0;
  bool may_be_compiling_ = false;
  double timed_s_ = 0;
  double paused_s_ = 0;
};

}  // namespace stallwatch::tuning
