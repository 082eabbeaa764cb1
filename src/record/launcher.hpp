// The job's parent. It passes signals on and exits as the job did, whatever becomes of the recording.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "events/event.hpp"

namespace stallwatch {

struct Launch {
  std::vector<std::string> command;
  std::string name;  // empty: made from the command and the time
  std::optional<double> usd_per_hour;
  std::optional<std::int64_t> total_steps;
  std::optional<std::string> join;
  std::optional<Nanos> trial;
  std::vector<std::string> without;
  bool traces_kernels = false;
  std::filesystem::path package;     // the Python package's folder; empty for no hooks
  std::vector<std::string> options;  // as the user gave them, to start it again
  std::function<void(const std::string&)> warn;
  // With these, a job that cannot be recorded is not started.
  std::function<void(const std::filesystem::path& summary)> before_start;
  std::function<void()> after_start;
  // Runs in a process of its own after the job, so that it cannot change the exit status.
  std::function<void(const std::filesystem::path& folder)> conclude;
};

// Returns the job's exit status, or dies of the signal that it died of.
int launch(const Launch& job);

}  // namespace stallwatch
