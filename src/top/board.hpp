// Keeps a scene up to date with the runs on disk.
#pragma once

#include "top/open_run.hpp"
#include "top/run_list.hpp"

namespace stallwatch::top {

class Board {
 public:
  explicit Board(RunList runs) : list(std::move(runs)) { take_names(); }

  // Notices what is new on disk.
  void look();
  // After the controls or the size have changed.
  void arrange();
  // For about that long. Returns whether there may be more to do.
  bool work(Nanos longest);
  // Begins one if it is due, for the shown run alone or for any in sight. Returns whether one is under way.
  bool replay(bool is_for_any);
  bool take_change();
  void select(const std::string& name);

  dashboard::Scene scene;
  RunList list;

 private:
  void take_names();

  std::map<std::string, std::pair<std::int64_t, std::unique_ptr<OpenRun>>> open_;  // and their dates
  std::vector<OpenRun*> in_sight_;                                                 // the shown one first
  bool has_changed_ = true;
};

}  // namespace stallwatch::top
