// Starts the job as it would have started without us, and ends it when it is to be stopped.
#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "events/event.hpp"

namespace stallwatch {

// Blocks every signal in the launcher, and remembers what the job should inherit instead.
class InheritedSignals {
 public:
  InheritedSignals();
  void restore() const;

 private:
  sigset_t mask_{};
  struct sigaction on_child_{};
};

// Both throw Error, with the status 127 or 126 that a shell gives, if the command cannot be run. A descriptor in
// `output` becomes the job's stdout and stderr.
int spawn_job(const std::vector<std::string>& command, const std::vector<std::string>& environment,
              const InheritedSignals& signals, int output = -1);
[[noreturn]] void become_job(const std::vector<std::string>& command, const std::vector<std::string>& environment);

// SIGTERM to the job and its descendants, and SIGKILL to those that outlast a grace. Orphans are known by
// `mark`, an entry of the environment that only this job was given; it may be empty.
void end_job_tree(int job, const std::string& mark, Nanos grace);

inline constexpr Nanos kTrialGrace = 3 * kSecond;
inline constexpr Nanos kStopGrace = 10 * kSecond;

}  // namespace stallwatch
