// Follows one visible run on disk, analyses it as it grows, and replays it in the background from time to time.
#pragma once

#include <future>

#include "dashboard/state.hpp"
#include "runs/followed_run.hpp"

namespace stallwatch::top {

// Says how much of a run the dashboard currently shows.
struct Requirements {
  bool is_charted = false;
  bool is_shown = false;
  bool is_live_detail = false;  // The last seconds are analysed separately.
  std::string zoomed_metric;
  StepRange zoom;

  bool operator==(const Requirements&) const = default;
};

class OpenRun {
 public:
  explicit OpenRun(const RunLocation& location) : view_{.name = location.name}, followed_(location) {}

  void poll();
  void require(const Requirements& required);
  // Does one short piece of what is left to do, if anything is.
  bool work();
  // Returns whether the view has changed since the last call.
  bool take_change() { return std::exchange(has_changed_, false); }

  [[nodiscard]] bool wants_a_replay() const;
  [[nodiscard]] bool is_replaying() const { return replay_.valid(); }
  // The replay runs on another thread, and `work` collects its result.
  void begin_replay();

  [[nodiscard]] const dashboard::RunView& view() const { return view_; }
  [[nodiscard]] const RunLocation& location() const { return followed_.location(); }

 private:
  struct Replay {
    Report report;
    Nanos cost = 0;
  };

  void guarded(const auto& step);
  bool read();
  void analyse();
  void add_replay(Report& report) const;
  void update_curves();
  [[nodiscard]] MetricKey key_of(const std::string& name) const;
  [[nodiscard]] std::string basis() const;

  dashboard::RunView view_;
  FollowedRun followed_;
  Requirements required_;
  bool has_changed_ = true;
  bool is_behind_ = false;  // The report is older than the data.
  Nanos analyse_at_ = 0;
  std::int64_t points_counted_ = 0;
  std::string plain_verdict_;
  std::future<Replay> replay_;
  std::optional<Report> replayed_;
  std::string replayed_basis_;  // This was the run's state and verdict when it was replayed.
  std::string replaying_basis_;
  Nanos replay_at_ = 0;
  // A new verdict is replayed at once this many times. After that, one that keeps changing has to wait.
  int early_replays_left_ = 4;
};

}  // namespace stallwatch::top
