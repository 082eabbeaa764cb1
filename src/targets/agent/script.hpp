// Runs job.sh, which sets up and starts the job, as a child process with its output captured.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "runs/capture.hpp"
#include "targets/agent/remote_layout.hpp"

namespace stallwatch::targets {

// Tells `run` that its output is being stored. `run` must mask it, since only `run` is on the job's node and learns the
// job's secrets.
inline constexpr const char* kSupervisedVariable = "STALLWATCH_SUPERVISED";

class Script {
 public:
  // Starts the script, and gives this process the job's environment. If the start fails, the job's output says why.
  Script(const RemoteLayout& layout, const nlohmann::json& request);

  // This is 0 or less if the start failed. Except under Slurm, the script leads a process group.
  [[nodiscard]] int pid() const { return pid_; }
  // Saves the exit status once all output is on disk. Throws Error.
  void finish(int status) const;

 private:
  RemoteLayout layout_;
  std::optional<Capture> capture_;
  int pid_ = -1;
};

}  // namespace stallwatch::targets
