// job.sh, which sets the job up and runs it, as a child of this process with its output captured.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "runs/capture.hpp"
#include "targets/agent/site.hpp"

namespace stallwatch::targets {

// It tells `run` that what it prints is kept. Only `run` is on the job's own node, and so hears of the job's secrets.
inline constexpr const char* kSupervisedVariable = "STALLWATCH_SUPERVISED";

class Script {
 public:
  // This process takes the job's environment. If the script cannot be started, the output says why.
  Script(const Site& site, const nlohmann::json& request);

  // Not above 0 if it was not started. Except under Slurm, it leads a process group.
  [[nodiscard]] int pid() const { return pid_; }
  // Saves its status, once all its output is on the disk. Throws Error.
  void finish(int status) const;

 private:
  Site site_;
  std::optional<Capture> capture_;
  int pid_ = -1;
};

}  // namespace stallwatch::targets
