// Gives the job each signal exactly once.
//
// The job shares the launcher's process group, so the terminal treats it as it would unwatched. A signal
// sent to the launcher alone must be passed on, and one sent to the group must not, but the kernel does
// not say which it was. So a witness process sits in the group with all signals blocked: if it has the
// signal too, so has the job.
#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "record/companion.hpp"

namespace stallwatch {

class SignalRelay {
 public:
  // All signals must be blocked already.
  explicit SignalRelay(const std::vector<std::string>& command);

  void pass_on(const siginfo_t& signal, int job) const;
  // Stops this process as the job was stopped, for the shell to see, until either is continued.
  void stop_like(int job, int signal) const;
  [[nodiscard]] int descriptor() const { return witness_.line().descriptor(); }

 private:
  Companion witness_;
};

// Takes the signal's default action in this process, with no core dump.
void suffer(int signal);

}  // namespace stallwatch
