// Blocks SIGINT, SIGTERM and SIGHUP, so that the program can poll for them and shut down cleanly.
#pragma once

#include <csignal>

#include "events/clock.hpp"
#include "events/event.hpp"

namespace stallwatch {

class Interruptions {
 public:
  Interruptions() {
    sigemptyset(&signals_);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals_, signal);
    sigprocmask(SIG_BLOCK, &signals_, nullptr);
  }

  [[nodiscard]] bool wait_for(Nanos time) const {
    const timespec limit = as_timespec(time);
    return sigtimedwait(&signals_, nullptr, &limit) > 0;
  }

 private:
  sigset_t signals_{};
};

}  // namespace stallwatch
