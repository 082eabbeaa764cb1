// Code shared by the commands that handle runs on other machines.
#pragma once

#include <functional>

#include "cli/commands.hpp"
#include "record/launcher.hpp"
#include "runs/folder.hpp"

namespace stallwatch::cli {

// Fills in the options that the user left out from the target's defaults in stallwatch.toml.
RunOptions with_defaults_of_target(RunOptions options);
// Implements `run --on`. `job` holds the parsed options, and `words` are the flags to pass to the remote `run`.
int run_remote(const RunOptions& options, const Launch& job, std::vector<std::string> words);

// Restarts the supervisors that died, for example in a reboot. Errors are printed and not thrown.
void restart_supervisors();

// Detects a run folder that cannot be written. The supervisor has nowhere to report that, so a waiting command checks.
class DiskCheck {
 public:
  explicit DiskCheck(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Call this while waiting. It throws Error once writes have failed for a few seconds.
  void operator()();

 private:
  std::filesystem::path folder_;
  Nanos check_at_ = 0;
  int failures_ = 0;
};

// Returns whether any result could not be fetched, or was lost with its pod.
bool lacks_results(const Machine& machine);

// Shows the machine's state until `is_done` holds or the state is final. Throws Error if a problem persists.
Machine await_machine(const RunLocation& run, const std::function<bool(const Machine&)>& is_done);

// Prints the machine's state, where the results are, and what to do if the machine is still billed.
void print_machine_status(const std::string& run, const Machine& machine);

}  // namespace stallwatch::cli
