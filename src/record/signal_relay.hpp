// Delivers each signal to the job exactly once.
//
// The job shares the launcher's process group, so the terminal treats it as it would without us. A signal sent to the
// launcher alone must be forwarded and one sent to the group must not, but the kernel does not say which it was. So a
// sentinel process sits in the group with all signals blocked: if it received the signal too, so did the job.
#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "record/helper_process.hpp"

namespace stallwatch {

class SignalRelay {
 public:
  // All signals must already be blocked.
  explicit SignalRelay(const std::vector<std::string>& command);

  void forward(const siginfo_t& signal, int job) const;
  // Stops this process with the signal that stopped the job, so that the shell sees it, until either is continued.
  void stop_like(int job, int signal) const;
  [[nodiscard]] int descriptor() const { return sentinel_.ipc().descriptor(); }

 private:
  HelperProcess sentinel_;
};

// Takes the signal's default action in this process, without a core dump.
void raise_with_default_action(int signal);

}  // namespace stallwatch
