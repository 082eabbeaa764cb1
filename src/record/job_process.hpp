// Starts the job exactly as it would start without stallwatch, and terminates it on request.
#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "events/event.hpp"

namespace stallwatch {

// Blocks every signal in the launcher, and remembers the signal state that the job should inherit.
class InheritedSignals {
 public:
  InheritedSignals();
  void restore() const;

 private:
  sigset_t mask_{};
  struct sigaction on_child_{};
};

// Both throw Error with a shell's status, 127 or 126, if the command cannot be run. If `output` is a descriptor, it
// becomes the job's stdout and stderr.
int spawn_job(const std::vector<std::string>& command, const std::vector<std::string>& environment,
              const InheritedSignals& signals, int output = -1);
[[noreturn]] void become_job(const std::vector<std::string>& command, const std::vector<std::string>& environment);

// Sends SIGTERM to the job and its descendants, and SIGKILL to any that outlast `grace`. Orphans are found by `mark`,
// an environment entry that only this job was given. It may be empty.
void end_job_tree(int job, const std::string& mark, Nanos grace);

inline constexpr Nanos kTrialGrace = 3 * kSecond;
inline constexpr Nanos kStopGrace = 10 * kSecond;

}  // namespace stallwatch
