// The job's parent. It passes signals on and exits as the job did, whatever becomes of the recording.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "record/guard.hpp"
#include "runs/secrets.hpp"

namespace stallwatch {

struct Launch {
  std::vector<std::string> command;
  std::string name;  // empty: made from the command and the time
  std::optional<double> usd_per_hour;
  std::optional<std::int64_t> total_steps;
  std::optional<std::string> join;
  std::optional<Nanos> trial;
  std::map<std::string, std::string> environment;  // beside the one that it inherits
  std::optional<Nanos> max_time;
  std::optional<double> max_cost;  // of all its hosts
  Orders orders;                   // with a cap of the machine's own, if it has one
  std::vector<std::string> without;
  bool traces_kernels = false;
  std::filesystem::path package;     // the Python package's folder; empty for no hooks
  std::vector<std::string> options;  // as the user gave them, to start it again
  Secrets secrets;
  // Its output goes into the run's folder, so it is not started if it cannot be recorded.
  bool is_detached = false;
  // It was sent here by `run --on`, whose supervisor keeps our stdout.
  bool is_supervised = false;
  std::function<void(const std::string&)> warn;
  std::function<void(const std::filesystem::path& summary)> after_start;
  // Runs in a process of its own after the job, so that it cannot change the exit status.
  std::function<void(const std::filesystem::path& folder)> conclude;
};

inline constexpr int kStoppedByGuard = 124;

// Returns the job's exit status or kStoppedByGuard, or dies of the signal that the job died of.
int launch(const Launch& job);

}  // namespace stallwatch
