// What the verbs share for runs on other machines.
#pragma once

#include <functional>

#include "cli/verbs.hpp"
#include "record/launcher.hpp"
#include "runs/folder.hpp"

namespace stallwatch::cli {

// `run --on`. `job` is what the options come to, and `words` are those of them that go with it.
RunOptions with_defaults_of_target(RunOptions options);
int run_elsewhere(const RunOptions& options, const Launch& job, std::vector<std::string> words);

// So that whatever a closed laptop or a restart left undone is taken up. What goes wrong is only told.
void revive_stewards();

// A steward that cannot write in the run's folder cannot say so there, so whoever waits for it has to find that out.
class DiskCheck {
 public:
  explicit DiskCheck(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // To be called while waiting. Throws Error once nothing could be written for a few seconds.
  void operator()();

 private:
  std::filesystem::path folder_;
  Nanos check_at_ = 0;
  int failures_ = 0;
};

// Whether a result failed to come, or was lost with its pod.
bool lacks_results(const Machine& machine);

// Shows the machine's state until `is_done`, or until nothing more will happen. Throws Error if one trouble lasts.
Machine await_machine(const RunLocation& run, const std::function<bool(const Machine&)>& is_done);

// What the machine has come to, where the results are, and what to do about one that still costs.
void tell_standing(const std::string& run, const Machine& machine);

}  // namespace stallwatch::cli
