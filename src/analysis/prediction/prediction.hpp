// What the replay predicts for a set of changes, or why it declines to. view/prediction.hpp puts these into words.
#pragma once

#include <algorithm>

#include "analysis/settings.hpp"
#include "replay/change.hpp"

namespace stallwatch {

// A smaller speedup than this is not worth a change.
inline constexpr double kLeastGain = 1.05;

// An overlap means restructuring the loop, which only this speedup is worth.
inline constexpr double kLeastGainOfOverlap = 1.25;

struct Gain {
  double speedup = 1;
  double low = 1;
  double high = 1;
  double saves_s = 0;  // This is of the stretch that the verdict is about.
  Figure per_s;
  Figure saves_usd;
  // What limits the job afterwards: a stage, or gpu, host, lock, gil, cores or cpu_quota. Only a replay can tell.
  std::string next_bottleneck;
  double next_busy_share = 0;
  bool is_paced = false;  // That stage's input comes by a clock.
};

struct Decline {
  enum class Why : std::uint8_t {
    not_started_by_run,
    several_hosts,
    green_threads,
    short_stretch,   // `amount` is its length in seconds.
    dropped_events,  // `amount` is their number.
    server,
    maps,
    no_bottleneck,
    no_hooks,  // `subject` is the stage, as for the next three.
    few_items,
    dynamic_batches,
    unexplained_waits,  // `amount` is their share of the time.
    saturated_gpu,
    unmeasured_device,  // `subject` is the device.
    no_detail,
    inaccurate,  // `amount` is the unchanged replay's relative error.
    deadlock,
    unseen_threads,    // `subject` is the stage.
    unexplained_gaps,  // `amount` is their share of the time.
    no_kernels,
    no_gpu,
    mixed_changes,
    refused,  // `subject` is the replay's own reason.
  };

  Why why{};
  std::string subject;
  double amount = 0;

  // The record holds something that is not understood, so the verdict may be wrong too.
  [[nodiscard]] bool casts_doubt() const {
    return why == Why::dynamic_batches || why == Why::unexplained_waits || why == Why::inaccurate;
  }
};

enum class ReplicaKind : std::uint8_t { native, thread, process, pool_worker };

// A change, with how the thing that it changes stood in the record.
struct PredictedChange : replay::Change {
  std::int64_t before =
      0;  // The replicas, capacity, threads or cores. It is 0 if there is no bound or they are not known.
  ReplicaKind replica_kind{};
  std::int64_t loader_workers = 0;  // It is above 0 only for the capacity of a DataLoader's queue.
};

// The time that the work of one slice of the record takes, without the changes and with them.
struct SliceTimes {
  double at_s = 0;
  double before_s = 0;
  double after_s = 0;
};

struct Prediction {
  std::vector<PredictedChange> changes;
  Framework framework{};
  bool is_python = false;
  std::string unit;  // This is the unit of `Gain::per_s`.
  std::optional<Gain> gain;
  bool is_estimate = false;  // The gain rests on a formula, such as a roofline.
  std::optional<Decline> decline;
  std::vector<SliceTimes> slices;
  // If the gain assumes that a library resizes its pool to the cores, this is the speedup should it not.
  Figure fixed_threads_speedup;
  // A model that has a thread on every core waits, in each operator, for the thread that a loader's worker has
  // displaced. The replay does not see that, and this is set if the gain is small enough to be lost to it.
  bool may_be_lost_to_sharing = false;

  [[nodiscard]] double speedup() const { return gain ? gain->speedup : 0; }
  [[nodiscard]] bool makes(const auto& others) const {
    return !changes.empty() && std::ranges::equal(changes, others, std::equal_to<replay::Change>{});
  }
  // Whether it is a single change of that kind, and of that name if one is given.
  [[nodiscard]] bool is_only(replay::ChangeKind kind, std::string_view name = {}) const {
    return changes.size() == 1 && changes[0].kind == kind && (name.empty() || changes[0].name == name);
  }
};

// How the replay with no change went.
struct ReplayCheck {
  std::optional<Decline> decline;
  Figure error_pct;
  std::int64_t windows = 0;
  double replayed_s = 0;
};

struct WhatIf {
  std::string run;
  Prediction prediction;
  Figure per_s;  // This is the rate as it was recorded.
  double wall_s = 0;
  Figure spent_usd;
  Figure usd_per_hour;  // This is the price after the changes.
};

}  // namespace stallwatch
