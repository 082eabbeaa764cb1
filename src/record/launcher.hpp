// The launcher is the job's parent. It forwards signals and exits as the job did, whatever happens to the recording.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "record/guard.hpp"
#include "record/profile_taker.hpp"
#include "runs/secrets.hpp"

namespace stallwatch {

struct Launch {
  std::vector<std::string> command;
  std::string name;  // If this is empty, it is made from the command and the time.
  std::optional<double> usd_per_hour;
  std::optional<std::int64_t> total_steps;
  std::optional<std::string> join;
  std::optional<Nanos> trial;
  std::map<std::string, std::string> environment;  // These are added to the inherited environment.
  std::optional<Nanos> max_time;
  std::optional<double> max_cost;  // This covers all of the job's hosts.
  GuardOptions guard;              // This includes a rented machine's own limit.
  std::vector<std::string> without;
  bool traces_kernels = false;
  ProfilePlan profile;
  std::filesystem::path package;     // The Python package's folder, or empty for no hooks.
  std::vector<std::string> options;  // The flags as the user gave them, for restarting the job.
  Secrets secrets;
  // A detached job's output goes into the run's folder, so it is not started if it cannot be recorded.
  bool is_detached = false;
  // The job was sent here by `run --on`, which stores our stdout.
  bool is_supervised = false;
  std::function<void(const std::string&)> warn;
  std::function<void(const std::filesystem::path& summary)> after_start;
  // This runs in a separate process after the job, so that it cannot change the exit status.
  std::function<void(const std::filesystem::path& folder)> conclude;
};

inline constexpr int kStoppedByGuard = 124;

// Returns the job's exit status or kStoppedByGuard, or dies of the signal that the job died of.
int launch(const Launch& job);

}  // namespace stallwatch
