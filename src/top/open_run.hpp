// A run that is in sight: followed, analysed, and now and then replayed.
#pragma once

#include <future>

#include "dashboard/scene.hpp"
#include "runs/followed_run.hpp"

namespace stallwatch::top {

// How much of a run the scene needs.
struct Need {
  bool is_charted = false;
  bool is_shown = false;
  bool is_live_detail = false;  // its last seconds, apart from the whole
  std::string zoomed_metric;
  StepRange zoom;

  bool operator==(const Need&) const = default;
};

class OpenRun {
 public:
  explicit OpenRun(const RunLocation& location) : view_{.name = location.name}, followed_(location) {}

  void look();
  void set_need(const Need& need);
  // Does one short piece of what is left to do, if anything is.
  bool work();
  // Whether the view has changed since the last call.
  bool take_change() { return std::exchange(has_changed_, false); }

  [[nodiscard]] bool wants_a_replay() const;
  [[nodiscard]] bool is_replaying() const { return replay_.valid(); }
  // In the background. `work` takes its result.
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
  void point_at_curves();
  [[nodiscard]] MetricKey key_of(const std::string& name) const;
  [[nodiscard]] std::string basis() const;

  dashboard::RunView view_;
  FollowedRun followed_;
  Need need_;
  bool has_changed_ = true;
  bool is_behind_ = false;  // its report is
  Nanos analyse_at_ = 0;
  std::int64_t points_counted_ = 0;
  std::string plain_verdict_;
  std::future<Replay> replay_;
  std::optional<Report> replayed_;
  std::string replayed_basis_;  // how the run stood then
  std::string replaying_basis_;
  Nanos replay_at_ = 0;
  int early_replays_left_ = 4;  // for a new verdict, as in a run's first seconds; one that keeps changing has to wait
};

}  // namespace stallwatch::top
