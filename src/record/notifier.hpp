// Delivers alarms to the user's command or webhook, each from its own process.
#pragma once

#include <deque>

#include "analysis/guard/rule.hpp"
#include "record/helper_process.hpp"

namespace stallwatch {

class Notifier {
 public:
  using Warn = std::function<void(const std::string&)>;

  // `destination` is a URL, a shell command, or empty to notify nobody.
  Notifier(std::string destination, std::string run, Warn warn)
      : destination_(std::move(destination)), run_(std::move(run)), warn_(std::move(warn)) {}

  // Returns at once, and never throws.
  void notify(const Alarm& alarm);
  // Waits up to ten seconds for the pending deliveries.
  void finish();

 private:
  std::string destination_;
  std::string run_;
  Warn warn_;
  std::deque<HelperProcess> senders_;
};

}  // namespace stallwatch
