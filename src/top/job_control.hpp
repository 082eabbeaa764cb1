// Starts and stops jobs from the dashboard, each time after the user has confirmed.
#pragma once

#include <functional>

#include "dashboard/input.hpp"
#include "top/updater.hpp"

namespace stallwatch::top {

class JobControl {
 public:
  // `command` is the path of the stallwatch program.
  JobControl(Updater& updater, std::string command) : updater_(updater), command_(std::move(command)) {}

  // Never throws: an error is shown to the user as a notice.
  void handle(dashboard::Action action);

 private:
  void ask(dashboard::Action action);

  Updater& updater_;
  std::string command_;
  std::function<void()> on_confirm_;
};

}  // namespace stallwatch::top
