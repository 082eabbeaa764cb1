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

// Shows the machine's state until `is_done`, or until nothing more will happen. Throws Error if one trouble lasts.
Machine await_machine(const RunLocation& run, const std::function<bool(const Machine&)>& is_done);

// What the machine has come to, where the results are, and what to do about one that still costs.
void tell_standing(const std::string& run, const Machine& machine);

}  // namespace stallwatch::cli
