// Turns the options that `run` and `tune` share into a job's environment, secrets and settings. All throw bad_input.
#pragma once

#include "cli/commands.hpp"
#include "record/launcher.hpp"
#include "tuning/tuning.hpp"

namespace stallwatch::cli {

std::map<std::string, std::string> parse_environment(const RunOptions& options);

// Collects the secrets that are known before the job starts.
Secrets secrets_of(const Launch& job);

// Returns the settings of --apply, and then of --set, which win.
tuning::Config parse_settings(const RunOptions& options, const std::function<void(const std::string&)>& warn);

// `when_warm` is the flag --profile.
ProfilePlan plan_profiles(const Launch& job, bool when_warm);

bool is_disabled();

}  // namespace stallwatch::cli
