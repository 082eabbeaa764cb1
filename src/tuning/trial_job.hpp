// The job as the search sees it. trials/live_job.hpp runs a real one, and the tests simulate one.
#pragma once

#include <exception>

#include "base/error.hpp"
#include "tuning/tuning.hpp"

namespace stallwatch::tuning {

struct BlockRequest {
  Config config;
  std::int64_t warm_steps = 0;
  std::int64_t steps = 1;
  Figure timeout_s;  // After this long the job counts as hung.
};

// Consecutive whole steps, timed from a drained device to a drained device.
struct Block {
  double seconds = 0;
  double steps = 0;
  double samples = 0;         // These went through the model, so a sample counts once for each pass.
  double loaded_samples = 0;  // These came from a loader.
  double tokens = 0;
  double paused_s = 0;
  double took_s = 0;  // This and the next include the warm-up.
  std::int64_t steps_taken = 0;
  std::int64_t period = 1;  // The loader's waits repeat after this many steps.
  bool is_steady = true;
  bool lengths_vary = false;
  Figure free_memory_share;
  std::vector<double> losses;  // These are of the launch's first steps.
  std::map<Setting, std::string> declined;
  std::vector<Setting> applied;
};

struct Offer {
  Setting setting{};
  std::optional<std::string> from;
  std::string to;
  Config along;
  std::optional<Frame> line;
  std::optional<Frame> options_line;  // The job gives its framework its options here.
  std::string obstacle;               // This says why the setting would not be safe.
};

struct Check {
  std::string problem;
  Figure difference;
  bool changes_random_stream = false;
};

// What the diagnosis of the untuned steps says.
struct Diagnosis {
  struct Prediction {
    Setting setting{};
    std::string to;
    Figure speedup;
    std::optional<Frame> line;
  };

  Framework framework{};
  std::optional<std::int64_t> total_steps;
  std::string unit;  // It is empty unless the loop has a word of its own for its samples.
  std::optional<TunedMap> map;
  std::vector<Prediction> predictions;
  bool has_ended_launch = false;  // It took a profile, after which that process must not be timed.
};

// Any call may throw this. Except after `other_loop`, the launch is over and its writes have been undone.
struct LaunchEnded : std::exception {
  // With `other_loop`, the job has gone on to its training loop, and the steps so far were something else.
  enum class Why : std::uint8_t { finished, crashed, hung, other_loop, out_of_time, interrupted };

  explicit LaunchEnded(Why reason, std::string text = "") : why(reason), error(std::move(text)) {}

  Why why;
  std::string error;
};

// The job ends too soon to be timed.
struct TooFewSteps : Error {
  using Error::Error;
};

class TrialJob {
 public:
  TrialJob() = default;
  TrialJob(const TrialJob&) = delete;
  TrialJob& operator=(const TrialJob&) = delete;
  virtual ~TrialJob() = default;

  // Ends any earlier launch, starts the job with these settings, and returns after its first step.
  virtual void launch(const Config& config, Figure timeout_s) = 0;
  virtual Block measure(const BlockRequest& request) = 0;
  virtual Diagnosis diagnose() = 0;
  // Returns what is worth trying on top of `config`, the most promising first.
  virtual std::vector<Offer> offers(const Config& config, std::optional<std::int64_t> total_steps) = 0;
  // Compares the results under the two. With no setting, it compares the form of checkpoints and evaluations under
  // `after` with that at the first such call, which must come before any setting has been applied.
  virtual Check check(const Config& before, const Config& after, std::optional<Setting> setting) = 0;
  [[nodiscard]] virtual double elapsed_s() const = 0;
};

}  // namespace stallwatch::tuning
