// Keeps the dashboard's state up to date with the runs on disk. It reads only visible runs, in short slices of work.
#pragma once

#include "top/open_run.hpp"
#include "top/run_list.hpp"

namespace stallwatch::top {

class Updater {
 public:
  explicit Updater(RunList runs) : list(std::move(runs)) { take_names(); }

  // Notices what is new on disk.
  void poll();
  // Opens the runs that are now visible. Call this after the controls or the size have changed.
  void update_visible_runs();
  // Reads and analyses for about that long. Returns whether there may be more to do.
  bool work(Nanos longest);
  // Starts a replay if one is due, for the shown run or for any visible one. Returns whether one is in progress.
  bool replay(bool is_for_any);
  // Returns whether the state has changed since the last call.
  bool take_change();
  void select(const std::string& name);

  dashboard::State state;
  RunList list;

 private:
  void take_names();

  std::map<std::string, std::pair<std::int64_t, std::unique_ptr<OpenRun>>> open_;  // Each is kept with its date.
  std::vector<OpenRun*> visible_;                                                  // The shown run comes first.
  bool has_changed_ = true;
};

}  // namespace stallwatch::top
