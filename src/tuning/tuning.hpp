// What `stallwatch tune` found: each trial, and the confirmed gain of the winners. view/tuning.hpp puts it into words.
#pragma once

#include <algorithm>
#include <map>

#include "analysis/settings.hpp"

namespace stallwatch::tuning {

// The settings that differ from the job's own, with their values as `--set` spells them.
using Config = std::map<Setting, std::string>;

inline bool compiles(const Config& config) {
  return std::ranges::any_of(config, [](const auto& each) {
    return (each.first == Setting::compile || each.first == Setting::cuda_graphs) && each.second == kOn;
  });
}

// cuDNN keeps the algorithm that it chose for each shape, so this setting cannot be switched in a running job.
inline bool needs_a_launch(const Config& config) { return config.contains(Setting::cudnn_benchmark); }

struct Speedup {
  double value = 1;
  double low = 1;
  double high = 1;
};

struct Trial {
  enum class Outcome : std::uint8_t {
    kept,
    kept_along,  // It was measured together with `partner`.
    replaced,    // It gained, and another value of the same setting gained more.
    no_gain,
    not_repaid,     // It gains less over the whole run than its one-off cost.
    not_confirmed,  // It won its trial, and the winners then gained nothing on fresh measurements.
    rejected,       // `detail` is the job's own reason, such as results that differ.
    crashed,        // `detail` is the error.
    hung,
    low_memory,
    no_effect,
    not_applicable,
    run_too_short,  // The run is over before compiling could pay, so it was not tried.
    no_time,
    no_launches,
  };

  Setting setting{};
  std::optional<std::string> from;
  std::string to;
  std::optional<Frame> line;
  Figure predicted;
  Outcome outcome = Outcome::no_time;
  std::optional<Speedup> speedup;  // This is on top of the winners before it.
  Setting partner{};
  std::string detail;
  double free_memory_share = 1;
  double one_off_s = 0;
  Effect effect{};
  Figure difference;  // This is the largest relative difference that the check of its results found.

  [[nodiscard]] bool is_kept() const { return outcome == Outcome::kept || outcome == Outcome::kept_along; }
};

// The speed with some winners, beside the job's own.
struct Measured {
  Config config;
  double baseline_per_s = 0;
  Speedup speedup;
  bool is_confirmed = true;  // Otherwise the speedup is the product of the trials', which overstates it.

  [[nodiscard]] double per_s() const { return baseline_per_s * speedup.value; }
};

// The speeds are those of one map, and say nothing about the rest of the job.
struct TunedMap {
  Figure items;  // It is unknown for a very long generator of tasks.
};

struct Tuning {
  std::string unit;
  std::optional<TunedMap> map;
  Framework framework{};
  Measured result;
  std::optional<Measured> with_precision;
  Figure loss_difference;  // This is between the mean losses of the first `loss_steps`, with and without precision.
  std::int64_t loss_steps = 0;
  std::vector<Trial> trials;
  double paused_share = 0;  // Evaluations and checkpoints took this much of the time, and are left out of the speeds.
  Figure run_s;             // This is how long all of the job's steps take untuned.
  std::int64_t launches = 0;
  double took_s = 0;
  bool was_interrupted = false;
  // The command fills these in.
  std::vector<std::string> command;
  std::string machine;
  std::string host;
  std::int64_t measured_at_unix_s = 0;
  std::string file;
  Figure usd_per_hour;

  // Returns how long the whole map takes untuned.
  [[nodiscard]] Figure map_s() const { return map && map->items ? *map->items / result.baseline_per_s : Figure(); }
};

}  // namespace stallwatch::tuning
